//! Each context's shadow, behind a lock of its own.
//!
//! Loading a kernel may wait for its whole context, where a kernel may in turn be waiting for another thread's launch on
//! another GPU. So no lock that contexts share is held across such a call.

use super::device_shadow::{DeviceShadow, NO_HOST_MEMORY};
use super::reports::ReportRing;
use super::sanitizer::{BUSY, Sanitizer};
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallError, CallResult};
use crate::os::sync::{Locked, lock};
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock};

const MAX_CONTEXTS: usize = 64;

/// `None` until setting it up has been tried.
type Attempt = Option<CallResult<DeviceShadow>>;

pub struct ContextShadow {
    context: u64,
    ring: &'static ReportRing,
    attempt: Mutex<Attempt>,
}

pub struct Shadows {
    by_context: Mutex<FxHashMap<u64, Arc<ContextShadow>>>,
    /// Any thread can look for news in them without a lock. A context that ends leaves its ring to a later one.
    rings: [OnceLock<ReportRing>; MAX_CONTEXTS],
}

impl Shadows {
    pub fn new() -> Self {
        Self { by_context: Mutex::default(), rings: [const { OnceLock::new() }; MAX_CONTEXTS] }
    }

    pub fn rings(&self) -> impl Iterator<Item = &ReportRing> {
        self.rings.iter().map_while(OnceLock::get)
    }

    pub fn existing(&self, context: u64) -> Option<Arc<ContextShadow>> {
        lock(&self.by_context).get(&context).cloned()
    }

    /// Runs `work` on the context's shadow, if that has been set up.
    pub fn with_ready<T>(&self, context: u64, work: impl FnOnce(&mut DeviceShadow) -> T) -> Option<T> {
        let shadow = self.existing(context)?;
        shadow.lock().as_mut()?.as_mut().ok().map(work)
    }

    /// No other thread may be reading the rings, since one is restarted.
    pub fn add(&'static self, context: u64) -> CallResult<Arc<ContextShadow>> {
        let mut all = lock(&self.by_context);
        if let Some(known) = all.get(&context) {
            return Ok(Arc::clone(known));
        }
        let is_used = |ring: &ReportRing| all.values().any(|shadow| std::ptr::eq(shadow.ring, ring));
        let too_many = CallError { function: "cuMemHostRegister", status: Status::OUT_OF_RESOURCES };
        let place = self.rings.iter().find(|place| !place.get().is_some_and(is_used)).ok_or(too_many)?;
        if place.get().is_none() {
            let _ = place.set(ReportRing::new().ok_or(NO_HOST_MEMORY)?);
        }
        let ring = place.get().ok_or(NO_HOST_MEMORY)?;
        ring.restart();
        let shadow = Arc::new(ContextShadow { context, ring, attempt: Mutex::default() });
        Ok(Arc::clone(all.entry(context).or_insert(shadow)))
    }

    pub fn remove(&self, context: u64) {
        lock(&self.by_context).remove(&context);
    }
}

impl ContextShadow {
    /// It is also held while the context's modules are patched or unpatched.
    pub fn lock(&self) -> Locked<'_, Attempt> {
        lock(&self.attempt)
    }

    /// The context must be the current one. A refusal is final, unless the Sanitizer API was only busy.
    pub fn set_up<'a>(
        &self,
        attempt: &'a mut Attempt,
        cuda: &DeviceApi,
        sanitizer: &Sanitizer,
    ) -> CallResult<&'a mut DeviceShadow> {
        attempt.take_if(|outcome| outcome.as_ref().is_err_and(|error| error.status == BUSY.status));
        let outcome = attempt.get_or_insert_with(|| DeviceShadow::new(cuda, sanitizer, self.context, self.ring));
        outcome.as_mut().map_err(|error| *error)
    }
}
