//! The one hook. The entry point calls [`begin`], then the real function, then [`end`].
//!
//! Neither half is on the stack while the driver runs. The driver's calls go deep enough to overflow the processor's
//! stack of return addresses, so each frame of ours below them would cost a mispredicted return.

use crate::binding::{self, Binding};
use crate::checks::Checks;
use crate::frame::Frame;
use crate::local::{Local, shielded};
use crate::recorder::{Recorder, Ticket};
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

/// What the entry point keeps for the hook on its stack. It starts with whatever was there.
#[repr(C, align(16))]
pub struct Pending {
    /// How many words the entry point passes on the stack. With [`JUMP`] it jumps instead, and never calls [`end`].
    stack_words: MaybeUninit<i64>,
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

impl Pending {
    /// Makes a call that has no real function fail.
    pub fn refuse(&mut self) -> usize {
        self.jump(nothing as *const () as usize)
    }

    /// Lets the entry point jump to `target`, which it returns.
    fn jump(&mut self, target: usize) -> usize {
        self.stack_words.write(JUMP);
        target
    }

    /// The parts are filled in where they stay: a copy would stall on the narrow stores that made them.
    #[inline(always)]
    fn begin(&mut self, call: Call) -> &mut Begun {
        self.stack_words.write(call.binding.plan.stack_words.into());
        self.call.write(Begun { call, ticket: None, checks: None, answer: None })
    }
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
pub unsafe fn begin(binding: &'static Binding, frame: Frame, pending: &mut Pending) -> usize {
    let call = Call { binding, frame };
    let hold = |recorder: &mut Recorder| {
        recorder.holds_queries().then(|| match recorder.hold(call) {
            Some(ticket) => {
                pending.begin(call).ticket = Some(ticket);
                binding.target
            }
            None => pending.jump(binding.target),
        })
    };
    // A framework makes ten such queries for each launch.
    if binding.plan.is_plain_query
        && let Some(target) = Local::get().with_warm_recorder(hold)
    {
        return target;
    }
    begin_in_full(binding, frame, pending)
}

/// It has C's convention, which cannot unwind, so that [`begin`] jumps here and needs no frame.
#[inline(never)]
extern "C" fn begin_in_full(binding: &'static Binding, frame: Frame, pending: &mut Pending) -> usize {
    let (&Binding { target, ref plan, .. }, call) = (binding, Call { binding, frame });
    if plan.is_special {
        if plan.unloads_code {
            kernels::forget_all();
        }
        if matches!(plan.effect, Effect::RegisterVariable | Effect::UnregisterFile | Effect::TakeProfiler) {
            shielded(
                || if plan.effect == Effect::TakeProfiler { checks::give_way(call) } else { variables::note(call) },
            );
            return pending.jump(target);
        }
    }
    let (thread, begun) = (Local::get(), pending.begin(call));
    thread.with_recorder(plan.query, |recorder| {
        recorder.enter(call, &mut begun.ticket);
        Some(())
    });
    if let Some(checks) = thread.checks()
        && plan.layer == Layer::Driver
        && (begun.ticket.is_some() || plan.query)
    {
        (begun.checks, begun.answer) = (Some(checks), checks.before(call));
        return if begun.answer.is_some() { nothing as *const () as usize } else { target };
    }
    if begun.ticket.is_some() || plan.is_special { target } else { pending.jump(target) }
}

/// Returns the call's result.
///
/// # Safety
/// [`begin`] must have filled in `pending`, and not for a jump.
pub unsafe extern "C" fn end(pending: &Pending, result: u64) -> u64 {
    // SAFETY: the caller's promise.
    let begun = unsafe { pending.call.assume_init_ref() };
    let is_forgotten = begun.call.binding.plan.is_plain_query
        && Status(result as u32).is_ok()
        && Local::get().with_warm_recorder(Recorder::forget_held).is_some();
    if is_forgotten { result } else { end_in_full(begun, result) }
}

#[inline(never)]
extern "C" fn end_in_full(&Begun { call, ref ticket, checks, answer }: &Begun, mut result: u64) -> u64 {
    let plan = &call.binding.plan;
    if let Some(checks) = checks {
        result = answer.map_or(result, |status| status.0.into());
        checks.after(call, Status(result as u32));
    }
    let status = Status(result as u32);
    if let Some(ticket) = ticket {
        Local::get().with_recorder(plan.query, |recorder| {
            recorder.exit(call, ticket, status);
            Some(())
        });
    }
    if plan.is_special && status.is_ok() && plan.layer == Layer::Driver {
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
