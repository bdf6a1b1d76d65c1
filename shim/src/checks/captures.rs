//! The stream captures in progress, which no check may disturb.

use super::actions::{Actions, result_of};
use std::sync::{PoisonError, RwLock};

/// The streams on which they began.
#[derive(Default)]
pub struct Captures(RwLock<Vec<u64>>);

impl Captures {
    pub fn begin(&self, stream: u64) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(stream);
    }

    pub fn end(&self, stream: u64) {
        if self.without_any(|| ()).is_none() {
            let mut streams = self.0.write().unwrap_or_else(PoisonError::into_inner);
            streams.iter().position(|origin| *origin == stream).map(|at| streams.remove(at));
        }
    }

    /// Runs `work` unless there is a capture. None begins meanwhile.
    pub fn without_any<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let streams = self.0.read().unwrap_or_else(PoisonError::into_inner);
        streams.is_empty().then(work)
    }

    pub fn include(&self, actions: &Actions, stream: u64) -> bool {
        self.without_any(|| ()).is_none()
            && !result_of(|status| actions.get_capture_status(stream, status)).is_ok_and(|status| status == 0)
    }
}
