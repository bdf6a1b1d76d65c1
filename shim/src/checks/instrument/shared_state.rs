//! What the hooks and the Sanitizer API's callbacks both use.
//!
//! A callback runs under the driver's locks. So none of these locks is ever held across a call to the driver.

use super::client::{Client, Clients};
use super::past_sample::PastSample;
use super::sanitizer::Sanitizer;
use super::selection::{Marks, Selection};
use cutrace_wire::kernel_check::LaunchCoverage;
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct SharedState {
    pub sanitizer: Sanitizer,
    /// This set must be cleared when the program is no longer warm, and when a module is patched or unloaded.
    pub past_sample: PastSample,
    selection: Mutex<Selection>,
    pub clients: &'static Clients,
}

/// What a thread's hook and the callbacks inside its call tell each other.
#[derive(Clone, Copy, Default)]
pub struct CurrentCall {
    /// The address of the launch's data for the patches, or 0.
    pub launch_data: u64,
    /// The context and the module of a kernel's launch.
    pub context: u64,
    pub module: Option<u64>,
    /// The kernel that is being launched has no patch to be given data.
    pub is_unpatched: bool,
    /// Those of the kernel that is being launched.
    pub marks: Marks,
    /// How many kinds of kernel `counts` has for the call.
    pub kinds: usize,
    /// The graph has had a conditional node. The API tells of that before the kernels in it, and of those only once.
    pub may_loop: bool,
    /// What becomes of the kernels that are meant to be checked.
    pub outlook: Option<LaunchCoverage>,
    /// The call's kernel may write memory without the patch seeing that.
    pub writes_unseen: bool,
}

thread_local! {
    pub static CURRENT: Cell<CurrentCall> = Cell::default();
}

impl CurrentCall {
    pub fn update(change: impl FnOnce(&mut Self)) {
        let mut current = CURRENT.get();
        change(&mut current);
        CURRENT.set(current);
    }
}

impl SharedState {
    pub fn new(sanitizer: Sanitizer, selection: Selection, clients: &'static Clients) -> Self {
        Self { sanitizer, past_sample: PastSample::new(), selection: Mutex::new(selection), clients }
    }

    pub fn clients(&self) -> impl Iterator<Item = &'static dyn Client> + use<> {
        self.clients.iter().map(|(_, client)| &**client)
    }

    /// Signals are not deferred, since that would cost two system calls for each launch.
    pub fn selection(&self) -> MutexGuard<'_, Selection> {
        self.selection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
