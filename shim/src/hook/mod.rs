//! The one hook. The entry point calls [`begin`], then the real function, then [`end`].
//!
//! Neither half is on the stack while the driver runs. The driver's calls go deep enough to overflow the processor's
//! stack of return addresses, so each frame of ours below them would cost a mispredicted return.

use crate::arch::frame::Frame;
use crate::capture::binding::Binding;
use crate::capture::call::Call;
use crate::capture::recorder::{EnteredCall, Recorder};
use crate::capture::thread_state::{ThreadState, send};
use crate::capture::{kernels, nccl, variables};
use crate::checks::{self, Checks, capture_range};
use crate::record::session;
use crate::record::shield::shielded;
use crate::{assertions, pools};
use cutrace_wire::api::{Effect, Layer};
use cutrace_wire::message::Message;
use cutrace_wire::status::Status;
use std::mem::MaybeUninit;

/// What the entry point keeps for the hook on its stack. It starts with whatever was there.
#[repr(C, align(16))]
pub struct PendingCall {
    /// How many words the entry point passes on the stack. With [`JUMP`] it jumps instead, and never calls [`end`].
    stack_words: MaybeUninit<i64>,
    call: MaybeUninit<CallState>,
}

const JUMP: i64 = -1;

struct CallState {
    call: Call,
    entered: Option<EnteredCall>,
    checks: Option<&'static Checks>,
    /// The result that a check has given in place of the driver.
    answer: Option<Status>,
    /// The call is a query whose entry is recorded only if it fails.
    is_watched: bool,
}

impl PendingCall {
    /// Makes a call that has no real function fail.
    pub fn fail(&mut self) -> usize {
        self.jump(nothing as *const () as usize)
    }

    /// Lets the entry point jump to `target`, which it returns.
    fn jump(&mut self, target: usize) -> usize {
        self.stack_words.write(JUMP);
        target
    }

    /// The parts are filled in where they stay: a copy would stall on the narrow stores that made them.
    #[inline(always)]
    fn begin(&mut self, call: Call) -> &mut CallState {
        self.stack_words.write(call.plan().stack_words.into());
        self.call.write(CallState { call, entered: None, checks: None, answer: None, is_watched: false })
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
pub unsafe fn begin(binding: &'static Binding, frame: Frame, pending: &mut PendingCall) -> usize {
    // SAFETY: the caller's promise.
    let call = unsafe { Call::new(binding, frame) };
    let defer_query = |recorder: &mut Recorder| {
        (recorder.defers_queries() && recorder.knows_place_of(call)).then(|| match recorder.defer_query(call) {
            Some(entered) => {
                pending.begin(call).entered = Some(entered);
                binding.target
            }
            None => pending.jump(binding.target),
        })
    };
    // A framework makes ten such queries for each launch.
    if binding.plan.is_leaf_query && ThreadState::get().ignores_answers() {
        pending.begin(call).is_watched = true;
        return binding.target;
    }
    if binding.plan.is_plain_query
        && let Some(Some(target)) = ThreadState::get().with_warm_recorder(defer_query)
    {
        return target;
    }
    // SAFETY: the caller's promise.
    unsafe { begin_in_full(binding, frame, pending) }
}

/// It has C's convention, which cannot unwind, so that [`begin`] jumps here and needs no frame.
///
/// # Safety
/// As for [`begin`].
#[inline(never)]
#[unsafe(link_section = ".text$hot")]
unsafe extern "C" fn begin_in_full(binding: &'static Binding, frame: Frame, pending: &mut PendingCall) -> usize {
    // SAFETY: the caller's promise.
    let (&Binding { target, ref plan, .. }, call) = (binding, unsafe { Call::new(binding, frame) });
    if plan.is_special {
        if plan.unloads_code {
            kernels::forget_all();
        }
        if matches!(plan.effect, Effect::StartProfiler | Effect::StopProfiler) {
            shielded(|| capture_range::follow_profiler(plan.effect == Effect::StartProfiler));
        }
        if plan.effect == Effect::DestroyHandle {
            send(Message::LibraryHandleDestroyed(call.argument(0)));
            return pending.jump(target);
        }
        if matches!(plan.effect, Effect::RegisterVariable | Effect::UnregisterFile | Effect::TakeProfiler) {
            shielded(|| {
                if plan.effect == Effect::TakeProfiler { checks::hand_over_cupti(call) } else { variables::note(call) }
            });
            return pending.jump(target);
        }
    }
    let (thread, state) = (ThreadState::get(), pending.begin(call));
    if thread.is_busy() && !plan.query {
        thread.recover_from_jump(call.caller().stack_pointer);
    }
    thread.with_recorder(plan.query, |recorder| recorder.enter(call, &mut state.entered));
    if thread.has_checks()
        && plan.layer != Layer::Runtime
        && (state.entered.is_some() || plan.query && plan.layer == Layer::Driver)
        && let Some(checks) = checks::active()
    {
        if plan.layer != Layer::Driver {
            // The checks are not told of a library's query, since it may return without reaching `end`.
            state.checks = Some(checks).filter(|_| !plan.query).inspect(|checks| checks.before_library_call(call));
            return target;
        }
        (state.checks, state.answer) = (Some(checks), checks.before(call));
        return if state.answer.is_some() { nothing as *const () as usize } else { target };
    }
    if state.entered.is_some() || plan.is_special { target } else { pending.jump(target) }
}

/// Ends a query that has succeeded and left no record. False if the call needs [`end`].
///
/// # Safety
/// [`begin`] must have filled in `pending`, and not for a jump. `result` must be what the function has returned.
#[inline(always)]
pub unsafe fn try_end_query(pending: &PendingCall, result: u64) -> bool {
    // SAFETY: the caller's promise.
    let state = unsafe { pending.call.assume_init_ref() };
    let forget = || ThreadState::get().with_warm_recorder(Recorder::forget_deferred_query) == Some(true);
    Status(result as u32).is_ok() && (state.is_watched || state.call.plan().is_plain_query && forget())
}

#[cold]
fn enter_failed_query(call: Call) -> Option<EnteredCall> {
    let mut entered = None;
    ThreadState::get().with_recorder(true, |recorder| recorder.enter(call, &mut entered));
    entered
}

/// Returns the call's result. If the call is a `cuGetProcAddress` that has succeeded, it is given to `after_lookup`.
///
/// # Safety
/// As for [`try_end_query`].
#[inline(always)]
pub unsafe fn end(pending: &PendingCall, mut result: u64, after_lookup: impl FnOnce(Call)) -> u64 {
    // SAFETY: the caller's promise.
    let &CallState { call, mut entered, checks, answer, is_watched } = unsafe { pending.call.assume_init_ref() };
    let plan = call.plan();
    if is_watched {
        entered = enter_failed_query(call);
    }
    if let Some(checks) = checks.filter(|_| plan.layer != Layer::Driver) {
        checks.after_library_call(call, Status(result as u32));
    } else if let Some(checks) = checks {
        result = answer.map_or(result, |status| status.0.into());
        // SAFETY: this is the call's result.
        unsafe { checks.after(call, Status(result as u32)) };
    }
    let mut status = Status(result as u32);
    let is_nccl_call = plan.layer == Layer::Nccl && entered.is_some();
    if is_nccl_call {
        // SAFETY: this is the call's result.
        status = unsafe { nccl::before_exit(call, status) };
    }
    if let Some(entered) = &entered {
        ThreadState::get().with_recorder(plan.query, |recorder| {
            // SAFETY: this is the call's result.
            unsafe { recorder.exit(call, entered, status, checks) }
        });
    }
    if is_nccl_call {
        nccl::after_exit(Status(result as u32));
    }
    if (plan.allocates || plan.kernel.is_some()) && status.is_ok() {
        pools::after_device_use(ThreadState::get());
    }
    if plan.is_special && status.is_ok() && plan.layer == Layer::Driver {
        match plan.effect {
            Effect::Init => {
                session::note_driver_initialized();
                shielded(assertions::listen);
                shielded(capture_range::announce);
            }
            Effect::Lookup => after_lookup(call),
            _ => {}
        }
    }
    result
}
