//! Thunks: tiny functions that put their own number in `w9` and jump to the entry point.

pub const THUNK_BYTES: usize = 12;

/// Defines `$name` as `$count` thunks in a row, numbered from 0.
macro_rules! define_thunks {
    ($name:ident, count: $count:expr, entry: $entry:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                ".set .Lthunk_number, 0",
                ".rept {count}",
                "movz w9, #.Lthunk_number",
                // Another thread may just have made this hook, and the caller has read its address with a plain load.
                "dmb ishld",
                "b {entry}",
                ".set .Lthunk_number, .Lthunk_number + 1",
                ".endr",
                ".cfi_endproc",
                count = const $count,
                entry = sym $entry,
            )
        }
    };
}
pub(crate) use define_thunks;
