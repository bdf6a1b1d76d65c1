//! Says once what the program runs on.

use super::arguments::ArgumentReader;
use super::binding;
use crate::os;
use cutrace_wire::api::Role;
use cutrace_wire::message::Message;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

static SHARES_PAGE_TABLES: AtomicBool = AtomicBool::new(false);

/// Whether a device that has had a context goes through the host's page tables, as on Grace. Its kernels can use whatever
/// the host can, and fault on what the host has protected.
pub fn shares_page_tables() -> bool {
    SHARES_PAGE_TABLES.load(Relaxed)
}

/// What is still to be said, after a call that has opened a context or is an allocation by a runtime.
pub fn news(arguments: &mut ArgumentReader<'_>) -> Vec<Message> {
    static DEVICES: AtomicU64 = AtomicU64::new(0);
    static RUNTIME: AtomicBool = AtomicBool::new(false);
    let (call, mut news) = (arguments.call, Vec::new());
    let Some(driver) = call.driver() else {
        if !RUNTIME.load(Relaxed) && !RUNTIME.swap(true, Relaxed) {
            news.extend(runtime_version(call.binding().origin).map(Message::Runtime));
        }
        return news;
    };
    let Some(device) = arguments.find(|role| role == Role::Device) else { return news };
    SHARES_PAGE_TABLES.fetch_or(driver.uses_host_page_tables(device as u32), Relaxed);
    let bit = 1 << (device % 64);
    let described = DEVICES.fetch_or(bit, Relaxed);
    if described == 0 && std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1") {
        news.push(Message::LaunchesBlock);
    }
    if described & bit == 0 {
        news.push(Message::Device(driver.describe(device as u32)));
    }
    news
}

/// The version of the runtime that has a function at `address`.
fn runtime_version(address: usize) -> Option<u32> {
    const SYMBOL: &str = "cudaRuntimeGetVersion";
    let shared = os::modules::with_module_at(address, |module| module.export(SYMBOL)).flatten();
    let (function, mut version) = (shared.or_else(|| binding::patched(SYMBOL))?, 0);
    // SAFETY: that is its signature, and a call to this runtime is in progress.
    let status = unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(&mut u32) -> u32>(function)(&mut version) };
    (status == 0).then_some(version)
}
