//! What an opt-in check is.

use super::checked_call::{CheckedCall, SucceededCall};
use crate::capture::call::Call;
use crate::cuda::driver::Driver;
use crate::cuda::functions::CallResult;
use cutrace_wire::api::Api;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;

/// A check sees the program's driver calls, on the threads that make them, and overrides the methods that it needs.
///
/// It lives until the process ends. A forked child gets a new one.
pub trait Check: Sync {
    /// Whether it has to see `query`. The hooks leave other driver queries alone.
    ///
    /// `Settings::needs_answers` must name each check that has this.
    fn amends(&self, _query: &Api) -> bool {
        false
    }

    /// May answer the call with a status, and then the driver never sees it.
    fn before_call(&'static self, _call: &CheckedCall) -> Option<Status> {
        None
    }

    /// An error says that the check cannot do its work. The first is reported to the user.
    fn after_success(&'static self, _call: &SucceededCall) -> CallResult {
        Ok(())
    }

    fn after_failure(&self, _call: &CheckedCall, _status: Status) {}

    /// Takes the place of [`Self::before_call`] for a launch, a copy or a memset outside the capture range. A check sees
    /// all other calls wherever they are, and so all lifetimes.
    fn before_skipped_work(&'static self, _call: &CheckedCall) {}

    /// Takes the place of [`Self::after_success`] for such work.
    fn after_skipped_work(&'static self, _call: &SucceededCall) -> CallResult {
        Ok(())
    }

    /// Work is about to be skipped.
    fn pause(&self) {}

    /// Work has been skipped, and may have written any memory. The call that follows is checked.
    fn resume(&self) {}

    /// The thread is entering a call of cuBLAS, cuSPARSE or NCCL. That library's own calls of the driver follow.
    /// A call about a descriptor is told only once it has returned, and the check must then reach no cancellation point.
    fn before_library_call(&self, _call: Call) {}

    /// `status` is what the library has returned.
    fn after_library_call(&self, _call: Call, _status: Status) {}

    /// The program's own profiler is about to claim CUPTI.
    fn before_profiler(&self) {}

    /// A pool has done this. Its lock may be held, so this must not call CUDA, or reach a cancellation point.
    fn pool_changed(&self, _change: &PoolChange) {}

    /// `call` is about to destroy or reset `context`, or to release it for what may be the last time.
    fn before_context_ends(&self, _call: &CheckedCall, _context: u64) {}

    /// Everything in `context` is gone.
    fn after_context_ended(&self, _driver: &Driver, _context: u64) {}

    /// Whether it needs [`Self::kernel_parameters`] for the launch that has just returned on this thread.
    fn needs_parameters(&self) -> bool {
        self.follows_pointers()
    }

    /// Whether it needs [`Self::kernel_parameters`] at all, and every upload searched to its end for pointers.
    fn follows_pointers(&self) -> bool {
        false
    }

    /// A kernel has been given these parameter words. The thread's recorder is in use, so this cannot send a message.
    fn kernel_parameters(&self, _words: &[u64]) {}

    /// The process is ending, perhaps without its exit handlers. This may run in a signal handler, so it must not take a
    /// lock, allocate or call CUDA.
    fn before_exit(&self) {}
}
