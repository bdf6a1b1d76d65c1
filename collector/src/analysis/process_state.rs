//! What a live process is doing.

use crate::event::batch::Probe;
use crate::event::{KernelId, Membership, ProcessId};
use crate::model::{CallSite, MemoryCategory, Model, NcclCall, StreamId};
use crate::rules::{Holder, holders};
use std::collections::{BTreeMap, BTreeSet};

pub struct ProcessState {
    pub id: ProcessId,
    /// The call that each thread is in.
    pub calls: Vec<CallSite>,
    pub streams: Vec<BusyStream>,
    /// The process's communicators, each with its latest collective.
    pub communicators: Vec<(Membership, Option<NcclCall>)>,
    /// Each device's number, and the lines that hold its memory, largest first.
    pub holders: Vec<(u32, Vec<Holder>)>,
}

/// A stream with launches that are not known to have finished.
pub struct BusyStream {
    /// `None` if it has been destroyed, or the trace did not see it made.
    pub id: Option<StreamId>,
    pub oldest: CallSite,
    pub kernel: Option<KernelId>,
    pub nccl_call: Option<NcclCall>,
    pub launches: u64,
    /// A progress mark shows that the oldest has not finished.
    pub is_certain: bool,
}

impl ProcessState {
    pub(super) fn of(probe: &Probe, model: &Model) -> Option<Self> {
        let view = model.view(probe.process)?;
        let (device, objects) = (&view.process.device, &view.process.objects);
        let mut streams = BTreeMap::new();
        // After a fault nothing runs any more, and the fault's finding lists the launches.
        let unfinished = (!device.has_faulted).then(|| device.in_flight.unfinished(&probe.unreached, &device.order).0);
        for launch in unfinished.into_iter().flatten() {
            let stream = streams.entry(launch.position.queue).or_insert_with(|| BusyStream {
                id: device.order.stream_at(launch.position),
                oldest: launch.site,
                kernel: launch.kernel,
                nccl_call: device.stalls.nccl_call_of(&launch, view.catalog),
                launches: 0,
                is_certain: launch.has_mark(),
            });
            stream.launches += 1;
        }
        let devices = objects.held().filter_map(|object| match object.category()? {
            MemoryCategory::Device(device) => Some(device),
            _ => None,
        });
        let devices: BTreeSet<u32> = devices.collect();
        Some(Self {
            id: probe.process,
            calls: model.calls_in_progress(probe.process).collect(),
            streams: streams.into_values().collect(),
            communicators: device.communicators.all.values().map(|it| (it.member, it.latest)).collect(),
            holders: devices.into_iter().map(|device| (device, holders(device, view))).collect(),
        })
    }
}
