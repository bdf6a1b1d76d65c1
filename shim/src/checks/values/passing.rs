//! Decides which of the program's calls may go ahead of the scans that wait in the batch.
//!
//! A call may not if it could change or release their tensors, or tell the program that their stream is done. Nor may a
//! kernel that could fail an assertion: no scan runs after that, and the digests of its inputs explain the failure.

use super::blas;
use super::operands::{Pointers, Source};
use super::plans::Plans;
use super::scans::Scans;
use super::tensors::Tensors;
use super::transfers::transfers_of;
use crate::capture::arguments::KernelArguments;
use crate::checks::checked_call::{CallValues, CheckedCall};
use crate::cuda::functions::CallResult;
use cutrace_wire::api::{Api, Effect, Kind, Role};
use cutrace_wire::values::Usage;
use smallvec::SmallVec;
use std::ops::Range;

type Written = SmallVec<[Range<u64>; 4]>;

/// Queues the batch if it has to come before `call`.
pub fn give_way(call: &CheckedCall, scans: &Scans, plans: &Plans) -> CallResult {
    let Scans { batch, digests, .. } = scans;
    if batch.is_empty() || !meets_streams(call.api) {
        return Ok(());
    }
    if call.api.effect == Effect::Launch {
        let Some(launch) = call.kernel_arguments() else { return batch.queue(digests) };
        let written = || written_by_launch(call, &launch, scans, plans);
        return give_way_on(call.driver.current_context(), launch.stream, call, scans, written);
    }
    let Some(values) = call.inputs() else { return batch.queue(digests) };
    let context = values.value(Role::Use(Kind::Context)).filter(|context| *context != 0);
    let context = context.unwrap_or_else(|| call.driver.current_context());
    let stream = values.find(is_stream).map(|(_, stream)| stream);
    match stream.or(matches!(call.api.effect, Effect::Copy | Effect::Memset).then_some(0)) {
        Some(stream) => give_way_on(context, stream, call, scans, || written_by_transfer(call, &values)),
        None if batch.is_in(context) || call.api.has(Role::Use(Kind::GreenContext)) => batch.queue(digests),
        None => Ok(()),
    }
}

/// For a call on `stream`. `written` gives `None` unless the call is work that writes nothing else, has no assertion, and
/// does not make the host wait.
fn give_way_on(
    context: u64,
    stream: u64,
    call: &CheckedCall,
    Scans { batch, digests, .. }: &Scans,
    written: impl FnOnce() -> Option<Written>,
) -> CallResult {
    let stream = call.explicit_stream(stream);
    if batch.is_on(context, stream) {
        written().map_or_else(|| batch.queue(digests), |written| batch.queue_before_writing(&written, digests))
    } else if batch.is_tied_to(call.driver, context, stream) {
        batch.queue(digests)
    } else {
        Ok(())
    }
}

pub fn is_stream(role: Role) -> bool {
    matches!(role, Role::Use(Kind::Stream) | Role::Destroy(Kind::Stream))
}

/// Whether the call adds to a stream, or may wait for one.
fn meets_streams(api: &Api) -> bool {
    match api.effect {
        Effect::Launch | Effect::Copy | Effect::Memset => true,
        Effect::SyncContext | Effect::RecordEvent | Effect::ReleasePrimary | Effect::ResetPrimary => true,
        _ if api.probe || api.query => false,
        _ => api.fields.iter().any(|field| is_stream(field.role) || matches!(field.role, Role::Free(_))),
    }
}

fn written_by_launch(call: &CheckedCall, launch: &KernelArguments, scans: &Scans, plans: &Plans) -> Option<Written> {
    let plan = plans.of_proposed(call.driver, launch.kernel)?;
    if !plan.is_plain && !blas::names_all_operands() {
        return None;
    }
    let mut pointers = Pointers::new();
    pointers.extend(blas::current_operands());
    call.read_memory(|memory| plan.add_pointers(launch, memory, &mut pointers))?;
    Some(scans.with_tensors(|tensors| written_through(&pointers, tensors)))
}

fn written_by_transfer(call: &CheckedCall, values: &CallValues) -> Option<Written> {
    let stays_on_device = call.api.effect == Effect::Memset || call.api.name.starts_with("cuMemcpyDtoD");
    stays_on_device.then(|| transfers_of(call, values).iter().map(|transfer| transfer.written()).collect())?
}

/// The library's operands come first, and its word that one is only read is the last.
fn written_through(pointers: &Pointers, tensors: &mut Tensors) -> Written {
    let (mut written, mut only_read) = (Written::new(), Written::new());
    for pointer in pointers {
        let list = match (pointer.source, pointer.usage) {
            (Source::Library, Usage::Read) => &mut only_read,
            (Source::Library, _) => &mut written,
            (_, Usage::Read) => continue,
            _ if only_read.iter().any(|memory| memory.contains(&pointer.address)) => continue,
            _ => &mut written,
        };
        list.extend(tensors.find(pointer.address).map(|found| found.start..found.start + found.tensor.bytes));
    }
    written
}
