//! The size of the system's pages.

/// The unit in which memory is mapped and protected: 4, 16 or 64 KiB. So an aligned stretch of 4 KiB never spans two pages.
pub fn page_size() -> usize {
    // SAFETY: it only reads the process's state.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
