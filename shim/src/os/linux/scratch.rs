//! Room on the stack, for code that runs after `vfork`. There, `malloc` is not safe and a mapping would stay in the parent.

/// Gives `work` this many zeroed words. `None` if they are more than a stack can be expected to hold.
pub fn with_words<T>(count: usize, work: impl FnOnce(&mut [usize]) -> T) -> Option<T> {
    #[inline(never)]
    fn with_array<const N: usize, T>(count: usize, work: impl FnOnce(&mut [usize]) -> T) -> Option<T> {
        Some(work(&mut [0; N][..count]))
    }
    match count {
        0..=128 => with_array::<128, T>(count, work),
        129..=512 => with_array::<512, T>(count, work),
        513..=2048 => with_array::<2048, T>(count, work),
        2049..=8192 => with_array::<8192, T>(count, work),
        8193..=32768 => with_array::<32768, T>(count, work),
        _ => None,
    }
}

/// The same for bytes.
pub fn with_bytes<T>(count: usize, work: impl FnOnce(&mut [u8]) -> T) -> Option<T> {
    with_words(count.div_ceil(8), |words| {
        // SAFETY: the words hold that many bytes.
        work(unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), count) })
    })
}
