//! The process's address space.

use super::modules;

/// Whether the eight bytes at `address` can be read.
///
/// `rt_sigprocmask` copies the new mask in before it checks the operation. Unlike `process_vm_readv`, every sandbox
/// allows it.
pub fn is_readable(address: u64) -> bool {
    // A null address means "no new mask". The call then succeeds, and `errno` is still that of an earlier one.
    // SAFETY: the operation is invalid, so the call changes nothing.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8) != 0 && *libc::__errno_location() == libc::EINVAL
    }
}

/// Whether the aligned word at `address` can be written. It adds 0 to the first half, atomically.
pub fn is_writable(address: u64) -> bool {
    let (unused, add_zero) = (0u32, libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0));
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the call changes nothing, and fails if it cannot write.
    unsafe { libc::syscall(libc::SYS_futex, &raw const unused, operation, 0, 0, address, add_zero) >= 0 }
}

/// Where a program's memory usually is: from its executable to well past its heap, and from well below its libraries to
/// its stack.
pub fn usual_addresses() -> [std::ops::Range<u64>; 2] {
    const HEAP_GROWTH: u64 = 1 << 32;
    const MAPPING_GROWTH: u64 = 1 << 42;
    // SAFETY: both only read the process's state.
    let (executable, heap_end) = unsafe { (libc::getauxval(libc::AT_PHDR), libc::sbrk(0) as u64) };
    [
        executable..heap_end.saturating_add(HEAP_GROWTH),
        (modules::own_address() as u64).saturating_sub(MAPPING_GROWTH)..u64::MAX,
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_is_unreadable_even_after_a_readable_address() {
        let word = 0u64;
        assert_eq!([(&raw const word) as u64, 0].map(is_readable), [true, false]);
    }
}
