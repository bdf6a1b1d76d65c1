//! Reads the program's memory through pointers that may be bad.

use crate::os;
use std::ops::Range;

const PAGE: u64 = 4096;
const REMEMBERED_PAGES: usize = 128;

#[repr(C)]
pub struct Peek {
    thread_stack: Range<u64>,
    /// Known to be readable without asking.
    certain: Range<u64>,
    /// Pages that the system has called readable. One may have been unmapped since, but a pointer into it that is
    /// still passed to CUDA crashes the untraced program too.
    pages: [u64; REMEMBERED_PAGES],
}

impl Peek {
    pub fn new() -> Self {
        Self { thread_stack: os::thread::stack_bounds(), certain: 0..0, pages: [u64::MAX; REMEMBERED_PAGES] }
    }

    /// Starts on one call. `accepted` says that CUDA has already read the same memory without complaint.
    #[inline]
    pub fn begin(&mut self, stack_pointer: usize, accepted: bool) {
        let stack_pointer = stack_pointer as u64;
        self.certain = match (accepted, self.thread_stack.contains(&stack_pointer)) {
            (true, _) => PAGE..u64::MAX,
            (false, true) => stack_pointer..self.thread_stack.end,
            (false, false) => 0..0,
        };
    }

    /// Whether the word at `address` is in a frame of the call that is about to be made.
    pub fn is_on_stack(&self, address: u64) -> bool {
        self.certain.end == self.thread_stack.end
            && (self.certain.start..self.certain.end.saturating_sub(7)).contains(&address)
    }

    /// The bytes at `address`. They stay valid until the call that is being recorded returns.
    #[inline]
    pub fn bytes(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        let end = address.checked_add(length as u64)?;
        let readable = (address >= self.certain.start && end <= self.certain.end) || self.ask(address..end);
        // SAFETY: the range is readable and does not start at 0, and belongs to a caller that is waiting for us.
        readable.then(|| unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }

    #[inline]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.bytes(address, 8)?.try_into().ok().map(u64::from_ne_bytes)
    }

    #[inline]
    pub fn half(&mut self, address: u64) -> Option<u32> {
        self.bytes(address, 4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    /// As much of a C string as can be read, up to `limit` bytes.
    pub fn c_string(&mut self, address: u64, limit: usize) -> &[u8] {
        let more = |at: &usize| self.bytes(address.wrapping_add(*at as u64), 1).is_some_and(|byte| byte != [0]);
        let length = (0..limit).take_while(more).count();
        self.bytes(address, length).unwrap_or_default()
    }

    #[inline(never)]
    fn ask(&mut self, range: Range<u64>) -> bool {
        range.start >= PAGE
            && (range.start / PAGE..range.end.div_ceil(PAGE)).all(|page| {
                let slot = &mut self.pages[page as usize % REMEMBERED_PAGES];
                let readable = *slot == page || os::is_readable(page * PAGE);
                if readable {
                    *slot = page;
                }
                readable
            })
    }
}
