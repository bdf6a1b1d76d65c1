//! What a check has in each context, behind a lock of its own.
//!
//! Loading a kernel may wait for its whole context, where a kernel may in turn be waiting for another thread's launch on
//! another GPU. So no lock that contexts share is held across such a call.

use crate::cuda::functions::CallResult;
use crate::os::sync::lock;
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// `None` until setting the context up has been tried.
type Attempt<T> = Mutex<Option<CallResult<T>>>;

pub struct PerContext<T>(Mutex<FxHashMap<u64, Arc<Attempt<T>>>>);

impl<T> Default for PerContext<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerContext<T> {
    /// Runs `work` on the context's value, which `set_up` makes the first time.
    ///
    /// A failure to set up is final, unless another context only had what was needed.
    pub fn with<U>(
        &self,
        context: u64,
        set_up: impl FnOnce() -> CallResult<T>,
        work: impl FnOnce(&mut T) -> U,
    ) -> CallResult<U> {
        let attempt = Arc::clone(lock(&self.0).entry(context).or_default());
        let mut attempt = lock(&attempt);
        let may_pass = [Status::NOT_READY, Status::OUT_OF_RESOURCES];
        attempt.take_if(|outcome| outcome.as_ref().is_err_and(|error| may_pass.contains(&error.status)));
        attempt.get_or_insert_with(set_up).as_mut().map(work).map_err(|error| *error)
    }

    /// Runs `work` on the context's value, if that has been set up.
    pub fn with_ready<U>(&self, context: u64, work: impl FnOnce(&mut T) -> U) -> Option<U> {
        let attempt = lock(&self.0).get(&context).cloned()?;
        lock(&attempt).as_mut()?.as_mut().ok().map(work)
    }

    pub fn remove(&self, context: u64) {
        lock(&self.0).remove(&context);
    }
}
