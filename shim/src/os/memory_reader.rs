//! Reads the program's memory through pointers that may be bad.

use crate::os;
use std::ops::Range;

/// The smallest page of any system. What holds for a whole page holds for each such part of a larger one.
const PAGE: u64 = 4096;

#[repr(C)]
pub struct MemoryReader {
    thread_stack: Range<u64>,
    /// The addresses that are known to be readable without asking the system.
    certain: Range<u64>,
    /// The pages that the system last called readable. They count for one call only, since the program may unmap them.
    confirmed: Range<u64>,
}

impl MemoryReader {
    pub fn new() -> Self {
        Self { thread_stack: os::thread::stack_bounds(), certain: 0..0, confirmed: 0..0 }
    }

    /// Starts on one call. Memory outside the live part of the stack is read only if the system says that it can be.
    ///
    /// # Safety
    /// `stack_pointer` must be that of a frame that this thread stays in for as long as it reads.
    #[inline]
    pub unsafe fn begin(&mut self, stack_pointer: usize) {
        let start = stack_pointer as u64;
        // Nothing says where the stack of a coroutine or a signal handler ends.
        let end = if self.thread_stack.contains(&start) { self.thread_stack.end } else { start.next_multiple_of(PAGE) };
        (self.certain, self.confirmed) = (start..end, 0..0);
    }

    /// Starts on one call, and reads whatever it is asked to but for null pointers.
    ///
    /// # Safety
    /// Until the next `begin`, only memory that CUDA has just read or written for this call may be asked for.
    #[inline]
    pub unsafe fn begin_unchecked(&mut self) {
        (self.certain, self.confirmed) = (PAGE..u64::MAX, 0..0);
    }

    /// Whether the word at `address` is in a frame of the call that is about to be made.
    pub fn is_on_stack(&self, address: u64) -> bool {
        self.certain.end == self.thread_stack.end
            && (self.certain.start..self.certain.end.saturating_sub(7)).contains(&address)
    }

    /// The aligned word at `address`, if that is on the thread's own stack. The stack must once have reached it.
    #[inline(always)]
    pub fn thread_stack_word(&self, address: u64) -> Option<u64> {
        // SAFETY: a thread's stack never shrinks.
        self.thread_stack.contains(&address).then(|| unsafe { (address as *const u64).read_volatile() })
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
        let pages = range.start / PAGE..range.end.div_ceil(PAGE);
        let is_readable = |page| self.confirmed.contains(&page) || os::is_readable(page * PAGE);
        if pages.start == 0 || !pages.clone().all(is_readable) {
            return false;
        }
        self.confirmed = pages;
        true
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use memmap2::MmapMut;

    fn begin(reader: &mut MemoryReader, local: &u64) {
        // SAFETY: `local` is in the test's own frame.
        unsafe { reader.begin(std::ptr::from_ref(local).addr()) };
    }

    /// Two pages of the letter a, and the address of the second.
    fn two_pages() -> (MmapMut, u64) {
        let mut pages = MmapMut::map_anon(2 * os::page_size()).unwrap();
        pages.fill(b'a');
        let second = (pages.as_ptr().addr() + os::page_size()) as u64;
        (pages, second)
    }

    /// Unlike unmapping, this keeps another test from getting the same address.
    fn make_unreadable(page: u64) {
        // SAFETY: the page is the test's own, and only the reader looks at it afterwards.
        assert_eq!(unsafe { libc::mprotect(page as _, os::page_size(), libc::PROT_NONE) }, 0);
    }

    #[test]
    fn a_page_that_was_readable_in_one_call_is_asked_about_again_in_the_next() {
        let (mut reader, local, (_pages, second)) = (MemoryReader::new(), 0, two_pages());
        begin(&mut reader, &local);
        assert_eq!(reader.half(second), Some(0x6161_6161));
        make_unreadable(second);
        begin(&mut reader, &local);
        assert_eq!(reader.half(second), None);
    }

    #[test]
    fn reads_stop_at_the_last_readable_byte() {
        let (mut reader, local, (_pages, second)) = (MemoryReader::new(), 0, two_pages());
        make_unreadable(second);
        begin(&mut reader, &local);
        assert!(reader.word(second - 8).is_some());
        assert_eq!(reader.word(second - 7), None);
        assert_eq!(reader.c_string(second - 3, 100), b"aaa");
        assert_eq!(reader.c_string(second - 3, 2), b"aa");
    }

    #[test]
    fn null_and_wrapping_pointers_are_never_read() {
        let (mut reader, local) = (MemoryReader::new(), 5);
        begin(&mut reader, &local);
        let address = (&raw const local) as u64;
        assert!(reader.is_on_stack(address) && !reader.is_on_stack(address - 8));
        assert_eq!([address, 0, 8, u64::MAX - 3].map(|address| reader.word(address)), [Some(5), None, None, None]);
        // SAFETY: only pointers that it refuses are asked for.
        unsafe { reader.begin_unchecked() };
        assert_eq!([0, 8, u64::MAX - 3].map(|address| reader.word(address)), [None; 3]);
    }
}
