//! How the checks tell the collector what they saw.

pub use crate::capture::thread_state::send;
use crate::cuda::functions::CallError;
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::{CallInfo, Message};
use cutrace_wire::status::Status;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Records something about the call that is in progress on this thread.
pub fn send_call_info(info: CallInfo) {
    send(Message::Call(info));
}

/// The checks that have been reported as unable to work.
#[derive(Default)]
pub struct Failures(AtomicU32);

impl Failures {
    /// Reports a check's first failure. A device fault or a lack of memory is not the check's: the program meets it too.
    pub fn report(&self, check: CheckId, error: CallError) {
        if !error.status.is_sticky()
            && error.status != Status::OUT_OF_MEMORY
            && self.0.fetch_or(check.bit(), Relaxed) & check.bit() == 0
        {
            send(Message::Unavailable(check, error.function.into(), error.status.0));
        }
    }
}
