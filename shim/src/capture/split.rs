//! The rank and the size of a communicator that NCCL has split off, which no argument gives.

use super::call::Call;
use super::thread_state::send;
use crate::os;
use cutrace_wire::api::Source;
use cutrace_wire::message::{CallInfo, Message};

/// Asks NCCL, which describes the questions through NVTX. So the thread's recorder must not be in use.
///
/// # Safety
/// `call` must be a split that has succeeded.
pub unsafe fn note_member(call: Call) -> Option<()> {
    let Source::Behind { word, .. } = call.api().fields.last()?.source else { return None };
    // SAFETY: the call has stored its result there. It is null for a rank that is left out, and until a split has finished.
    let communicator =
        Some(unsafe { (call.argument(word.into()) as *const u64).read_volatile() }).filter(|it| *it != 0)?;
    let ask = |name| {
        let function = os::modules::with_module_at(call.binding().origin, |module| module.export(name))??;
        let mut answer = 0;
        // SAFETY: both functions have this signature.
        let status = unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(u64, &mut u32) -> u32>(function)(
                communicator,
                &mut answer,
            )
        };
        (status == 0).then_some(answer)
    };
    send(Message::Call(CallInfo::Member { rank: ask("ncclCommUserRank")?, size: ask("ncclCommCount")? }));
    Some(())
}
