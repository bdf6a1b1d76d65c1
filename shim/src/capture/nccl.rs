//! What NCCL's arguments do not tell: when a call's work is finished after it has returned, and what a split has made.
//!
//! NCCL describes our questions to it through NVTX, so they are asked while the thread's recorder is not in use.

use super::arguments::ArgumentReader;
use super::call::Call;
use super::nccl_state::NcclState;
use super::thread_state::{ThreadState, send};
use crate::os;
use crate::record::shield::shielded;
use cutrace_wire::api::{Effect, Source};
use cutrace_wire::message::{CallInfo, Message};
use cutrace_wire::nccl;
use cutrace_wire::status::Status;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// How many calls have returned `ncclInProgress` in this process.
static CALLS_IN_PROGRESS: AtomicU64 = AtomicU64::new(0);

/// Returns the status to record.
///
/// # Safety
/// `status` must be what the call has returned.
#[cold]
pub unsafe fn before_exit(call: Call, status: Status) -> Status {
    let is_in_progress = status.0 == nccl::IN_PROGRESS;
    let status = if is_in_progress { Status::SUCCESS } else { status };
    match call.plan().effect {
        // SAFETY: the call has succeeded.
        Effect::PollCommunicator if status.is_ok() => return unsafe { end_poll(call) },
        // SAFETY: as above.
        Effect::SplitCommunicator if status.is_ok() => _ = unsafe { end_split(call) },
        Effect::BeginGroup => _ = with_state(NcclState::begin_group),
        Effect::EndGroup => {
            for slot in with_state(|state| state.end_group(status.is_ok(), is_in_progress)).unwrap_or_default() {
                // SAFETY: NCCL has just stored a handle there.
                finish_split(call, slot, unsafe { (slot as *const u64).read_volatile() });
            }
        }
        _ => {}
    }
    if is_in_progress && matches!(call.plan().effect, Effect::EndGroup | Effect::Communicate(_)) {
        send(Message::Call(CallInfo::InProgress));
    }
    status
}

/// It comes after the exit's record, so that any thread's next answer is recorded after that too.
#[inline]
pub fn after_exit(returned: Status) {
    if returned.0 == nccl::IN_PROGRESS {
        CALLS_IN_PROGRESS.fetch_add(1, SeqCst);
    }
}

fn with_state<T>(work: impl FnOnce(&mut NcclState) -> T) -> Option<T> {
    ThreadState::get().with_recorder(true, |recorder| work(&mut recorder.nccl))
}

/// A communicator's late error counts as this call's. Frameworks poll all the time, so only news leaves a record.
///
/// # Safety
/// `call` must be a `ncclCommGetAsyncError` that has succeeded.
unsafe fn end_poll(call: Call) -> Status {
    // SAFETY: the call has stored its answer there.
    let (handle, answer) = (call.argument(0), Status(unsafe { (call.argument(1) as *const u32).read_volatile() }));
    if !answer.is_ok() {
        return if answer.0 == nccl::IN_PROGRESS { Status::SUCCESS } else { answer };
    }
    let split = ThreadState::get().with_recorder(true, |recorder| {
        if recorder.nccl.is_news(handle, CALLS_IN_PROGRESS.load(SeqCst)) {
            recorder.message(&Message::CommunicatorReady(handle));
        }
        // The variable may be gone by now. So its value is believed only if the program has just used it as a communicator.
        let mut slots = std::mem::take(&mut recorder.nccl.background_splits);
        let holds_handle =
            |slot: &u64| ArgumentReader::checked(call, recorder.memory()).memory.word(*slot) == Some(handle);
        let slot = slots.iter().position(holds_handle).map(|at| slots.remove(at));
        recorder.nccl.background_splits = slots;
        slot
    });
    if let Some(slot) = split.flatten() {
        finish_split(call, slot, handle);
    }
    Status::SUCCESS
}

/// # Safety
/// `call` must be a split or a shrink that has succeeded.
unsafe fn end_split(call: Call) -> Option<()> {
    let fields = call.api().fields;
    let Source::Behind { word, .. } = fields.last()?.source else { return None };
    let slot = call.argument(word.into());
    let color = fields.iter().position(|field| field.name == "color").and_then(|at| call.plain_input(at));
    // SAFETY: the call has stored its result there. It is null for a rank that is left out, and until a split has finished.
    let handle = unsafe { (slot as *const u64).read_volatile() };
    if let Some((rank, size)) = rank_and_size(call, handle) {
        send(Message::Call(CallInfo::Member { rank, size }));
    } else if color != Some(nccl::NO_COLOR.into()) {
        with_state(|state| state.add_split(slot));
        send(Message::Call(CallInfo::SplitPending(slot)));
    }
    Some(())
}

fn finish_split(call: Call, slot: u64, handle: u64) {
    if let Some((rank, size)) = rank_and_size(call, handle) {
        send(Message::SplitFinished { slot, handle, rank, size });
    }
}

/// Asks the NCCL that `call` went to.
fn rank_and_size(call: Call, handle: u64) -> Option<(u32, u32)> {
    let ask = |name| {
        let function = os::modules::with_module_at(call.binding().origin, |module| module.export(name))??;
        let mut answer = 0;
        // SAFETY: both functions have this signature.
        let status = unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(u64, &mut u32) -> u32>(function)(handle, &mut answer)
        };
        (status == 0).then_some(answer)
    };
    (handle != 0).then(|| shielded(|| ask("ncclCommUserRank").zip(ask("ncclCommCount"))))??
}
