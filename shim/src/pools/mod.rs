//! Sees the blocks that frameworks cut from their memory pools. Each source turns one framework's doings into
//! [`PoolChange`](cutrace_wire::pool::PoolChange)s, or says why it cannot.

mod bfc;
mod cupy;
pub mod nvtx;
mod output;
pub mod pytorch;
#[cfg(target_os = "linux")]
mod real;
mod rmm;
mod source;
#[cfg(target_os = "linux")]
mod typing;

#[cfg(target_os = "linux")]
pub use bfc::host_functions::watch_host_functions;
pub use output::are_pools_wanted;

use crate::capture::thread_state::ThreadState;
use crate::os::modules;
use crate::record::shield::shielded;
use output::{is_recording, report_unseen};
use source::PoolSource;

/// Every pool that the shim has to find. Those that describe themselves through [`nvtx`] come to it instead.
/// CuPy's is last, since it answers some lookups, which the sources after it would miss.
pub const SOURCES: &[&dyn PoolSource] = &[&pytorch::Source, &bfc::Xla, &bfc::TensorFlow, &rmm::Source, &cupy::Source];

/// Looks at the stack of the allocation or launch that has just succeeded, if that stack is new, for a pool whose
/// blocks cannot be recorded. A framework that is only loaded does not count.
#[inline(always)]
pub fn after_device_use(thread: &ThreadState) {
    if let Some(Some(addresses)) = thread.with_warm_recorder(|recorder| recorder.take_new_stack()) {
        look_at(addresses);
    }
}

#[cold]
fn look_at(addresses: Vec<u64>) {
    shielded(|| {
        let mut module_addresses = 0..0;
        for address in addresses.into_iter().filter(|_| is_recording()) {
            if module_addresses.contains(&address) {
                continue;
            }
            let Some(module) = modules::describe(address as usize) else { continue };
            let path = String::from_utf8_lossy(&module.path);
            if let Some(source) = SOURCES.iter().find(|source| source.libraries().iter().any(|names| names.fit(&path)))
                && let Some(reason) = source.why_unseen()
            {
                report_unseen(source.pool(), reason);
            }
            module_addresses = module.addresses;
        }
    });
}
