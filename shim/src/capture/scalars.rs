//! Looks behind a library's pointer to a scalar, which may lead to the host, to the device or nowhere.

use super::{addresses, binding};
use crate::os::{self, memory_reader::MemoryReader};
use cutrace_wire::scalar::ScalarFacts;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The smallest page of any system. A larger one is asked about in parts.
const PAGE: u64 = 4096;

/// Earlier answers: the address of a page, plus 1 if it is ordinary host memory.
static PAGES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

pub fn facts(address: u64, reads_value: bool, memory: &MemoryReader) -> ScalarFacts {
    if !memory.is_on_stack(address) && !is_ordinary_host_memory(address) {
        return ScalarFacts::UNKNOWN;
    }
    if !reads_value {
        return ScalarFacts::ON_HOST;
    }
    let length = ScalarFacts::MAX_BYTES.min((PAGE - address % PAGE) as usize);
    let mut bytes = [0; ScalarFacts::MAX_BYTES];
    // SAFETY: the bytes are in one page, which was readable. If the program has unmapped it since and still passes a
    // scalar in it, the library faults on it too.
    unsafe { std::ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), length) };
    ScalarFacts::of(&bytes[..length])
}

fn is_ordinary_host_memory(address: u64) -> bool {
    // This comes before the earlier answers, since CUDA may have got a page that the host once had.
    if address < PAGE || addresses::is_among_allocations(address) {
        return false;
    }
    let (page, answer) = (address & !(PAGE - 1), &PAGES[(address / PAGE) as usize % PAGES.len()]);
    let known = answer.load(Relaxed);
    if known & !1 == page {
        return known & 1 == 1;
    }
    let is_host = ask(address);
    answer.store(page | u64::from(is_host), Relaxed);
    is_host
}

#[cold]
fn ask(address: u64) -> bool {
    // The call in progress is not the driver's, so the driver may have been unloaded.
    let driver = binding::latest_driver().filter(|driver| os::is_readable(driver.addresses.start as u64));
    driver.is_some_and(|driver| addresses::is_ordinary_host_memory(driver, address))
}
