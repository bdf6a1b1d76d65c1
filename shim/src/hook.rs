//! The one hook: record the entry, call the real function, record the exit.

use crate::binding::{self, Binding};
use crate::os::abi::Frame;
use crate::os::{self, thread::Local};
use crate::{checks, kernels, variables};
use cutrace_wire::api::{Effect, Layer};
use cutrace_wire::status::Status;

/// A call in progress.
#[derive(Clone, Copy)]
pub struct Call {
    pub binding: &'static Binding,
    pub frame: Frame,
}

/// # Safety
/// `call.frame` must hold the arguments of a call to `call.binding.target` that is in progress on this thread.
#[inline]
pub unsafe fn dispatch(call: Call) -> u64 {
    let Binding { target, ref plan, .. } = *call.binding;
    if plan.unloads_code {
        kernels::forget_all();
    }
    if matches!(plan.effect, Effect::RegisterVariable | Effect::UnregisterFile | Effect::TakeProfiler) {
        os::shielded(
            || if plan.effect == Effect::TakeProfiler { checks::give_way(call) } else { variables::note(call) },
        );
        // SAFETY: as below.
        return unsafe { call.frame.forward(target, plan.stack_words.into()) };
    }
    let thread = Local::get();
    let ticket = thread.with_recorder(plan.query, |recorder| recorder.enter(call));
    let checks = thread.checks().filter(|_| plan.layer == Layer::Driver);
    let answer = checks.and_then(|checks| checks.before(call));
    let result = match answer {
        Some(status) => status.0.into(),
        // SAFETY: these are the program's own arguments, for the function that it meant to call.
        None => unsafe { call.frame.forward(target, plan.stack_words.into()) },
    };
    let status = Status(result as u32);
    checks.inspect(|checks| checks.after(call, status));
    if let Some(ticket) = ticket {
        thread.with_recorder(plan.query, |recorder| {
            recorder.exit(call, ticket, status);
            Some(())
        });
    }
    if status.is_ok() && plan.layer == Layer::Driver {
        match plan.effect {
            Effect::Init => os::session::note_driver_initialized(),
            // SAFETY: the driver has just stored an address through this argument.
            Effect::Lookup => unsafe { substitute_lookup(call.binding, call.frame.word(1) as *mut usize) },
            _ => {}
        }
    }
    result
}

/// Replaces the address that `cuGetProcAddress` found with a hook. The address says which function it is: the name,
/// version and flags that were asked for do not.
unsafe fn substitute_lookup(lookup: &Binding, result: *mut usize) {
    // SAFETY: the caller's promise.
    let Some(address) = (unsafe { result.as_mut() }) else { return };
    let Some(api) = lookup.driver.and_then(|driver| driver.export_at(*address)) else { return };
    // Nine in ten of a framework's driver calls are such queries.
    let wanted = !api.query
        || api.effect == Effect::Lookup
        || os::session::existing().is_some_and(|session| {
            session.all_calls || session.checks.as_ref().is_some_and(|checks| checks.amends(api))
        });
    if wanted && let Some(hook) = os::shielded(|| Some(binding::substitute(api, *address))) {
        *address = hook;
    }
}
