//! The owners of all that one process has asked of its GPUs.

use super::blocking::SyncMemops;
use super::variables::Variables;
use crate::event::{Catalog, CoreDump, Time};
use crate::model::assertions::Assertions;
use crate::model::calls::Call;
use crate::model::change::Change;
use crate::model::checked_launches::CheckedLaunches;
use crate::model::communicators::Communicators;
use crate::model::contents::Contents;
use crate::model::graphs::{Captures, Graphs, Item, WatchedEscapes};
use crate::model::in_flight::InFlight;
use crate::model::objects::{Class, Object, ObjectId, Objects};
use crate::model::observations::{Bound, DeviceReport, Fault, Observations};
use crate::model::order::{StreamOrder, WatchedHostFunctions};
use crate::model::races::AccessHistory;
use crate::model::site::CallSite;
use crate::model::stalls::Stalls;
use crate::model::values::Values;
use crate::model::verify::{Verifier, VerifierInputs};
use crate::model::work::Kernels;
use cutrace_wire::api::{Kind, Layer, Role};
use cutrace_wire::checks::CheckId;
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::Message;
use cutrace_wire::status::Status;
use cutrace_wire::tensor::TensorType;
use std::collections::BTreeSet;

/// How a fault came to light. A core dump or a failed assertion may come outside any call, and has no error.
#[derive(Clone, Copy)]
pub struct FaultSign {
    site: Option<CallSite>,
    error: Option<(Layer, Status)>,
}

#[derive(Default)]
pub struct Device {
    pub order: StreamOrder,
    pub host_functions: WatchedHostFunctions,
    pub kernels: Kernels,
    pub graphs: Graphs,
    pub captures: Captures,
    pub escapes: WatchedEscapes,
    pub sync_memops: SyncMemops,
    pub contents: Contents,
    pub history: AccessHistory,
    pub in_flight: InFlight,
    pub stalls: Stalls,
    pub communicators: Communicators,
    pub checked_launches: CheckedLaunches,
    /// Only under `--verify`.
    pub verifier: Option<Verifier>,
    pub values: Values,
    pub variables: Variables,
    /// Kernels can read ordinary host memory.
    pub reads_pageable: bool,
    /// Any kernel may get pointers through a managed variable.
    pub has_managed_variables: bool,
    /// A kernel has faulted, and the context has not been reset since.
    pub has_faulted: bool,
    /// `None` once records have been lost, since the fault cannot be described again without its launches.
    pub sign_of_fault: Option<FaultSign>,
    pub assertions: Assertions,
    /// The passed bounds that no owner of state keeps track of. See [`Self::all_passed_bounds`].
    pub passed_bounds: BTreeSet<Bound>,
    /// What the record that is being applied has shown.
    pub observations: Observations,
    pub reports: Vec<DeviceReport>,
    /// The blocks to which a compiled function has given a new type.
    pub typed_blocks: Vec<(ObjectId, TensorType)>,
}

impl Device {
    /// Drops all that the owners keep about an object that is gone.
    pub fn remove(&mut self, object: &Object) {
        self.contents.remove(object);
        self.history.remove(object.id);
        self.sync_memops.remove(object.id);
        self.values.remove(object.id);
        match object.class {
            Class::Handle(Kind::Stream) => self.order.remove_stream(object.id),
            Class::Handle(Kind::Event) => {
                self.order.remove_event(object.id);
                self.captures.forget_event(object.id);
            }
            Class::Handle(Kind::Graph | Kind::GraphExec) if let Some(graph) = self.graphs.remove(object) => {
                self.in_flight.keep_destroyed_graph(object.id, graph);
            }
            Class::Memory(_) if let Some(verifier) = &mut self.verifier => verifier.remove(object.id),
            _ => {}
        }
    }

    /// Forgets all that lost records may have changed. A fault and its assertions have happened, whatever came after them.
    pub fn lose_history(&mut self, changes: &mut Vec<Change>) {
        let Self { mut communicators, has_faulted, assertions, .. } = std::mem::take(self);
        communicators.lose_history(changes);
        (self.has_faulted, self.assertions) = (has_faulted, assertions);
    }

    /// The bounds past which something has gone unchecked.
    pub fn all_passed_bounds(&self) -> impl Iterator<Item = Bound> {
        let of_owners = [
            (self.order.has_forgotten_work, Bound::UnfinishedStreams),
            (self.history.may_have_missed_race, Bound::UnfinishedUses),
            (self.captures.has_ignored_work, Bound::CaptureEscapes),
            (self.contents.pointers.has_missed_pointers, Bound::UploadedPointers),
            (self.values.has_forgotten_scans, Bound::Scans),
            (self.checked_launches.has_missed_report, Bound::CheckedLaunches),
        ];
        self.passed_bounds
            .iter()
            .copied()
            .chain(of_owners.into_iter().filter_map(|(is_past, it)| is_past.then_some(it)))
    }

    /// Every object that an owner may still look up, however long ago it died.
    pub fn objects_in_use(&self) -> impl Iterator<Item = ObjectId> {
        let waiting = self.graphs.objects().chain(self.captures.objects()).chain(self.communicators.objects());
        waiting.chain(self.in_flight.objects()).chain(self.contents.pointers.objects())
    }

    /// Under `--verify`, lets the verifier take a step, and keeps what it reports.
    pub fn verify(
        &mut self,
        objects: &Objects,
        step: impl FnOnce(&mut Verifier, VerifierInputs<'_>) -> Option<DeviceReport>,
    ) {
        let Self { verifier: Some(verifier), order, contents, history, in_flight, .. } = self else { return };
        self.reports.extend(step(verifier, VerifierInputs { objects, order, contents, history, in_flight }));
    }

    /// Follows a message of the shim's that concerns the device alone. `site` is the call that its thread is in.
    pub fn follow_message(&mut self, message: &Message, site: Option<CallSite>, objects: &Objects) {
        match message {
            Message::LaunchesBlock => self.in_flight.launches_block = true,
            Message::HostFunctionWatched(function) => self.host_functions.function = Some(*function),
            Message::HostFunctionBegins(data) => self.host_functions.begin(*data, &mut self.order),
            Message::Compared(number, result) => {
                self.verify(objects, |verifier, inputs| verifier.compared(*number, result, inputs));
            }
            Message::CanaryChanged(address, bytes) => {
                if let Some(&object) = objects.allocation(*address)
                    && let Some(writers) = self.contents.writers(object.id)
                {
                    let (bytes, writers) = (bytes.clone(), writers.to_vec());
                    self.reports.push(DeviceReport::CanaryChanged { site, object, bytes, writers });
                }
            }
            Message::KernelsLaunched(coverage, _) => {
                self.checked_launches.has_unchecked |= *coverage != LaunchCoverage::Checked
            }
            Message::Race(race) => {
                let found = self.checked_launches.locate_race(race);
                self.reports.extend(found.map(Box::new).map(DeviceReport::KernelRace));
            }
            Message::BadAccess(access) => {
                let found = self.checked_launches.locate(access, objects, &self.contents);
                self.reports.extend(found.map(Box::new).map(DeviceReport::KernelAccess));
            }
            _ => {}
        }
    }

    /// `--values` has to know on which side of the capture range each launch of a graph was.
    pub fn note_replay(&mut self, launch: &Call, catalog: &Catalog) {
        if catalog.session.has(CheckId::Values) && catalog.session.capture_range().is_some() {
            self.values.pauses.note_replay(self.replayed_calls(launch).collect());
        }
    }

    /// The times of the captured calls that `launch` has run again. There are none unless it has queued a graph.
    pub fn replayed_calls(&self, launch: &Call) -> impl Iterator<Item = Time> {
        let executable = launch.object(Role::Use(Kind::GraphExec)).filter(|_| launch.streams.queued_on.is_some());
        let items = executable.and_then(|id| self.graphs.get(id)).into_iter().flat_map(|graph| graph.items());
        items.filter_map(Item::work).map(|work| work.site.time)
    }

    /// A call has returned a fault's error, or a core dump has come. `None` if that only repeats what is known.
    pub fn fault(
        &mut self,
        site: Option<CallSite>,
        error: Option<(Layer, Status)>,
        dump: Option<&CoreDump>,
        catalog: &Catalog,
    ) -> Option<Fault> {
        if std::mem::replace(&mut self.has_faulted, true) && dump.is_none() {
            return None;
        }
        let sign = *self.sign_of_fault.insert(FaultSign { site, error });
        Some(self.describe_fault(sign, dump, catalog))
    }

    /// The fault that has been reported already, with what has become known since.
    pub fn revised_fault(&self, catalog: &Catalog) -> Option<Fault> {
        self.sign_of_fault.filter(|_| self.has_faulted).map(|sign| self.describe_fault(sign, None, catalog))
    }

    fn describe_fault(&self, sign: FaultSign, dump: Option<&CoreDump>, catalog: &Catalog) -> Fault {
        let kernel = dump.and_then(|dump| dump.kernel.as_deref());
        let mut fault =
            self.in_flight.fault(kernel, &self.assertions, &self.order, &self.graphs, catalog, self.reads_pageable);
        self.values.examine(&mut fault.suspects);
        Fault { site: sign.site, error: sign.error, dump: dump.cloned(), ..fault }
    }
}
