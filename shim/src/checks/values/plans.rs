//! Keeps the plan of each kernel for as long as its handle means that kernel.

use super::kernels::KernelPlan;
use crate::checks::checked_call::SucceededCall;
use crate::cuda::driver::Driver;
use crate::os::sync::with_brief_lock;
use cutrace_wire::api::{Kind, Role};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct Plans(Mutex<Known>);

#[derive(Default)]
struct Known {
    plans: FxHashMap<u64, Arc<KernelPlan>>,
    /// Once code has been unloaded: the handles that the driver has given out since. Any other may be dead.
    alive: Option<FxHashSet<u64>>,
}

impl Plans {
    /// # Safety
    /// The driver must have just accepted `handle` as a kernel.
    pub unsafe fn of_accepted(&self, driver: &Driver, handle: u64) -> Arc<KernelPlan> {
        if let Some(plan) = with_brief_lock(&self.0, |known| known.plans.get(&handle).cloned()) {
            return plan;
        }
        // SAFETY: the caller's promise.
        let plan = Arc::new(KernelPlan::new(unsafe { driver.kernel(handle) }));
        // These questions end in errors, which must not be taken for the program's.
        driver.new_log();
        with_brief_lock(&self.0, |known| known.plans.insert(handle, Arc::clone(&plan)));
        plan
    }

    /// For a launch that the driver has not seen yet. Asking about a dead handle could crash a program whose launch would
    /// only have failed.
    pub fn of_proposed(&self, driver: &Driver, handle: u64) -> Option<Arc<KernelPlan>> {
        let (plan, is_alive) = with_brief_lock(&self.0, |known| match known.plans.get(&handle) {
            Some(plan) => (Some(Arc::clone(plan)), true),
            None => (None, handle != 0 && known.alive.as_ref().is_none_or(|alive| alive.contains(&handle))),
        });
        // SAFETY: no code has been unloaded since the program got the handle. The launch would read a made-up one too.
        plan.or_else(|| is_alive.then(|| unsafe { self.of_accepted(driver, handle) }))
    }

    /// Code is about to be unloaded, or has been.
    pub fn forget_all(&self) {
        with_brief_lock(&self.0, |known| {
            *known = Known { plans: FxHashMap::default(), alive: Some(FxHashSet::default()) }
        });
    }

    pub fn follow(&self, call: &SucceededCall) {
        let gives_kernel = |role| matches!(role, Role::New(Kind::Function) | Role::Get(Kind::Function));
        if call.api.fields.iter().any(|field| gives_kernel(field.role))
            && let Some((_, handle)) = call.values().and_then(|values| values.find(gives_kernel))
        {
            with_brief_lock(&self.0, |known| known.alive.as_mut().map(|alive| alive.insert(handle)));
        }
    }
}
