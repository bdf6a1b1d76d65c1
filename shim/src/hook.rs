//! The one hook. The entry point calls [`begin`], then the real function, then [`end`].
//!
//! Neither half is on the stack while the driver runs. The driver's calls go deep enough to overflow the processor's
//! stack of return addresses, so each frame of ours below them would cost a mispredicted return.

use crate::binding::{self, Binding};
use crate::checks::Checks;
use crate::frame::Frame;
use crate::local::{Local, shielded};
use crate::recorder::Ticket;
use crate::{checks, kernels, session, variables};
use cutrace_wire::api::{Effect, Layer};
use cutrace_wire::status::Status;
use std::mem::MaybeUninit;

/// A call in progress.
#[derive(Clone, Copy)]
pub struct Call {
    pub binding: &'static Binding,
    pub frame: Frame,
}

/// What the entry point keeps for the hook on its stack.
#[repr(C, align(16))]
pub struct Pending {
    /// How many words the entry point passes on the stack. With [`JUMP`] it jumps instead, and never calls [`end`].
    stack_words: i64,
    call: MaybeUninit<Begun>,
}

const JUMP: i64 = -1;

struct Begun {
    call: Call,
    ticket: Option<Ticket>,
    checks: Option<&'static Checks>,
    /// From a check that stands in for the driver.
    answer: Option<Status>,
}

/// Takes the place of a function that is missing, or that a check has answered for.
extern "C" fn nothing() -> u64 {
    Status::SYMBOL_NOT_FOUND.0.into()
}

/// Returns the function to run.
///
/// # Safety
/// `frame` must hold the arguments of a call to the binding's target that is in progress on this thread.
#[inline(always)]
pub unsafe fn begin(binding: Option<&'static Binding>, frame: Frame, pending: *mut Pending) -> usize {
    // SAFETY: the entry point has made room for it.
    let (stack_words, begun) = unsafe { (&raw mut (*pending).stack_words, &mut (*pending).call) };
    // SAFETY: as above.
    unsafe { stack_words.write(JUMP) };
    let Some(binding @ &Binding { target, ref plan, .. }) = binding else { return nothing as *const () as usize };
    let call = Call { binding, frame };
    if plan.unloads_code {
        kernels::forget_all();
    }
    if matches!(plan.effect, Effect::RegisterVariable | Effect::UnregisterFile | Effect::TakeProfiler) {
        shielded(|| if plan.effect == Effect::TakeProfiler { checks::give_way(call) } else { variables::note(call) });
        return target;
    }
    let thread = Local::get();
    let ticket = thread.with_recorder(plan.query, |recorder| recorder.enter(call));
    let checks = thread.checks().filter(|_| plan.layer == Layer::Driver && (ticket.is_some() || plan.query));
    if ticket.is_none() && checks.is_none() && !matches!(plan.effect, Effect::Init | Effect::Lookup) {
        return target;
    }
    let answer = checks.and_then(|checks| checks.before(call));
    begun.write(Begun { call, ticket, checks, answer });
    // SAFETY: as above.
    unsafe { stack_words.write(plan.stack_words.into()) };
    if answer.is_some() { nothing as *const () as usize } else { target }
}

/// Returns the call's result.
///
/// # Safety
/// [`begin`] must have filled in `pending`, and not for a jump.
pub unsafe extern "C" fn end(pending: &Pending, result: u64) -> u64 {
    // SAFETY: the caller's promise.
    let &Begun { call, ref ticket, checks, answer } = unsafe { pending.call.assume_init_ref() };
    let (plan, result) = (&call.binding.plan, answer.map_or(result, |status| status.0.into()));
    let status = Status(result as u32);
    checks.inspect(|checks| checks.after(call, status));
    if let Some(ticket) = ticket {
        Local::get().with_recorder(plan.query, |recorder| {
            recorder.exit(call, ticket, status);
            Some(())
        });
    }
    if status.is_ok() && plan.layer == Layer::Driver {
        match plan.effect {
            Effect::Init => session::note_driver_initialized(),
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
        || session::existing().is_some_and(|session| {
            session.all_calls || session.checks.as_ref().is_some_and(|checks| checks.amends(api))
        });
    if wanted && let Some(hook) = shielded(|| Some(binding::substitute(api, *address, || lookup.driver))) {
        *address = hook;
    }
}
