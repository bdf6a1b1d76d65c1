//! The calls that put something on a stream, or wait for it.

use super::building::graph_argument;
use super::clock::{Clock, Stamp};
use super::execution::Run;
use super::flight::Launched;
use super::graphs::{Capturing, Item};
use super::lanes::SharedStream;
use super::work::{AccessRole, Work};
use super::{Activity, Setting, State};
use crate::model::{Call, Certainty, Class, Fact, Object, Site};
use cutrace_wire::api::{Effect, Kind, Memory, Role, Side};
use std::cell::RefMut;
use std::rc::Rc;

const INTERPROCESS_EVENT: u64 = 4;
/// On a record or a wait under capture: it is a node of its own, not an edge.
const EXTERNAL: u64 = 1;

#[derive(Debug, Default)]
pub struct Event {
    recorded: Option<Site>,
    clock: Clock,
    captured: Option<Capturing>,
}

fn event_of(object: &Object) -> Option<RefMut<'_, Event>> {
    RefMut::filter_map(object.state.borrow_mut(), |state| match state {
        State::Event(event) => Some(&mut **event),
        _ => None,
    })
    .ok()
}

fn events(call: &Call) -> impl Iterator<Item = &Rc<Object>> {
    call.uses.iter().filter(|found| found.role == Role::Use(Kind::Event)).filter_map(|found| found.object.as_ref())
}

fn unseen() -> Clock {
    let mut clock = Clock::default();
    clock.has_unseen_order = true;
    clock
}

/// When a copy or a memset lets the host go on.
#[derive(PartialEq)]
enum Return {
    AtOnce,
    /// After the stream's earlier work, with the last bytes still on their way.
    Staged,
    Finished,
}

fn returns(call: &Call, work: &Work) -> Return {
    let class = |wanted| {
        let access =
            work.accesses.iter().find(|access| matches!(access.role, AccessRole::Transfer(side, _) if side == wanted));
        access.map(|access| access.object.as_ref().filter(|object| object.death().is_none()).map(|object| object.class))
    };
    let (source, target) = (class(Side::Src), class(Side::Dst));
    let is_shared = |class: Option<Option<Class>>| {
        class.flatten().is_some_and(|class| class.is_host_memory() || class == Class::Memory(Memory::Managed))
    };
    match call.api.has(Role::Use(Kind::Stream)) {
        _ if target == Some(None) => Return::Finished,
        false if is_shared(source) || is_shared(target) => Return::Finished,
        false if source == Some(None) => Return::Staged,
        _ => Return::AtOnce,
    }
}

impl Activity {
    /// A call on a stream that is being captured adds to a graph, and runs nothing.
    pub(super) fn capture(&mut self, call: &Call, stream: &SharedStream, at: &Setting<'_>) -> Option<()> {
        let is_external = call.value(Role::Flags) == Some(EXTERNAL);
        let joined = events(call).next().filter(|_| call.api.effect == Effect::WaitEvent && !is_external);
        let joined = joined.and_then(|event| event_of(event)?.captured.clone()).filter(Capturing::is_active);
        let own = stream.borrow_mut().capturing.take().filter(Capturing::is_active);
        let mut place = own.or_else(|| joined.clone())?;
        match call.api.effect {
            Effect::Launch | Effect::Copy | Effect::Memset => {
                let context = stream.borrow().context;
                place.add(vec![Item::Work(self.work(call, context, true, at))]);
            }
            Effect::RecordEvent if is_external => {
                place.add(events(call).map(|event| Item::Record(event.clone(), at.site)).collect());
            }
            Effect::WaitEvent if is_external => place.add(events(call).cloned().map(Item::Wait).collect()),
            Effect::WaitEvent => {
                place.frontier.extend(
                    joined
                        .filter(|joined| joined.capture.ptr_eq(&place.capture))
                        .into_iter()
                        .flat_map(|joined| joined.frontier),
                );
                place.frontier.sort_unstable();
                place.frontier.dedup();
            }
            Effect::ExternalWait => place.add(vec![Item::ExternalWait]),
            Effect::HostFunction => place.add(vec![Item::HostFunction]),
            Effect::EditCapture => place.capture.upgrade()?.graph.borrow_mut().has_unseen_edges = true,
            _ => {}
        }
        if matches!(call.api.effect, Effect::RecordEvent | Effect::Launch) {
            for mut event in events(call).filter_map(|event| event_of(event)) {
                (event.recorded, event.captured) = (Some(at.site), Some(place.clone()));
            }
        }
        stream.borrow_mut().capturing = Some(place);
        Some(())
    }

    pub(super) fn queue(&mut self, call: &Call, stream: &SharedStream, at: &Setting<'_>) {
        if matches!(call.api.effect, Effect::Launch | Effect::LaunchGraph | Effect::Copy | Effect::Memset) {
            self.trail.queued = Some((stream.borrow().id, stream.borrow().context));
        }
        let mut enqueue = || self.lanes.enqueue(stream, at.step);
        match call.api.effect {
            Effect::Launch | Effect::Copy | Effect::Memset => self.queue_work(call, stream, at),
            Effect::LaunchGraph => {
                let stamp = enqueue();
                self.replay(call, stamp, at);
                self.take_off(call, Launched::Graph(graph_argument(call, Kind::GraphExec)), stamp, at);
            }
            Effect::RecordEvent => {
                let stamp = enqueue();
                for event in events(call) {
                    self.record(event, at.site, stamp);
                }
            }
            Effect::WaitEvent => {
                let stamp = enqueue();
                self.wait(events(call).next(), at.site, stamp);
            }
            Effect::ExternalWait => {
                let stamp = enqueue();
                self.lanes.clock(stamp).has_unseen_order = true;
                // A batch of memory operations may also write.
                if call.api.name == "cuStreamBatchMemOp" {
                    self.last_unseen_reach = at.step;
                }
            }
            Effect::HostFunction => {
                let stamp = enqueue();
                self.lanes.signal(stamp);
            }
            Effect::SyncStream => {
                let stamp = enqueue();
                self.lanes.finish_lane(stamp);
            }
            _ if call.api.has(Role::Free(Memory::StreamOrdered)) => {
                let stamp = enqueue();
                for object in &call.releasing {
                    self.release(object, at.site, Some(stamp));
                }
            }
            _ => {}
        }
    }

    fn queue_work(&mut self, call: &Call, stream: &SharedStream, at: &Setting<'_>) {
        let context = stream.borrow().context;
        let work = self.work(call, context, false, at);
        let returns = if call.api.effect == Effect::Launch { Return::AtOnce } else { returns(call, &work) };
        // A staged copy waits for what came before it, which takes a step of its own.
        let before = (returns == Return::Staged)
            .then(|| self.lanes.enqueue(stream, call.step))
            .map(|stamp| self.lanes.clock(stamp).clone());
        let stamp = self.lanes.enqueue(stream, at.step);
        self.run(
            &work,
            Run { stamp, is_replay: false, is_staged: before.is_some(), certainty: Certainty::Certain },
            at,
        );
        if call.api.effect == Effect::Launch {
            self.take_off(call, Launched::Kernel(work), stamp, at);
        } else if self.verifies {
            self.expect(&work, call, stamp, at);
        }
        if let Some(before) = &before {
            self.lanes.finish(before);
        }
        if returns == Return::Finished {
            self.lanes.finish_lane(stamp);
        }
        for event in events(call) {
            self.record(event, at.site, stamp);
        }
    }

    /// A graph runs as one piece of work: after all that any of its nodes waits for, and before all that any records.
    fn replay(&mut self, call: &Call, stamp: Stamp, at: &Setting<'_>) {
        let Some(graph) = graph_argument(call, Kind::GraphExec) else { return };
        let graph = graph.borrow();
        for item in graph.items() {
            match item {
                Item::Wait(event) if event_of(event).is_some_and(|event| event.recorded.is_some()) => {
                    self.wait(Some(event), at.site, stamp);
                }
                Item::ExternalWait => self.lanes.clock(stamp).has_unseen_order = true,
                _ => {}
            }
        }
        let certainty = if graph.has_unseen_changes { Certainty::OnFault } else { Certainty::Certain };
        for item in graph.items() {
            match item {
                Item::Work(work) => self.run(work, Run { stamp, is_replay: true, is_staged: false, certainty }, at),
                Item::Record(event, site) => self.record(event, *site, stamp),
                Item::HostFunction => self.lanes.signal(stamp),
                Item::Wait(_) | Item::ExternalWait => {}
            }
        }
    }

    fn record(&mut self, object: &Object, site: Site, stamp: Stamp) {
        if let Some(mut event) = event_of(object) {
            event.clock.clone_from(self.lanes.clock(stamp));
            (event.recorded, event.captured) = (Some(site), None);
        }
        self.record_after_empty_wait(object, site, stamp);
    }

    /// A record on a context, or on a stream that the trace did not see made.
    pub(super) fn record_elsewhere(&mut self, call: &Call, site: Site) {
        for mut event in events(call).filter_map(|event| event_of(event)) {
            *event = Event { recorded: Some(site), clock: self.lanes.everything(|_| true), captured: None };
        }
    }

    fn wait(&mut self, object: Option<&Rc<Object>>, site: Site, stamp: Stamp) {
        let known = object.filter(|object| object.flags & INTERPROCESS_EVENT == 0);
        match known.and_then(|object| Some((object, event_of(object)?))) {
            Some((object, event)) if event.recorded.is_none() => self.wait_in_vain(object, site, stamp),
            Some((object, event)) => {
                self.trail.awaited = event.recorded;
                self.lanes.clock(stamp).join(&event.clock);
                self.wait_in_earnest(object, stamp);
            }
            None => self.lanes.clock(stamp).join(&unseen()),
        }
    }

    /// The host has seen these events complete.
    pub(super) fn finish_events(&mut self, call: &Call) {
        if call.api.name != "cuEventQuery" && call.api.effect != Effect::ElapsedTime {
            self.trail.awaited = events(call).find_map(|event| event_of(event)?.recorded);
        }
        let is_known = |found: &&crate::model::Use| {
            found.object.as_ref().is_some_and(|event| event.flags & INTERPROCESS_EVENT == 0)
        };
        if call.uses.iter().filter(|found| found.role == Role::Use(Kind::Event)).all(|found| is_known(&found)) {
            for event in events(call).filter_map(|event| event_of(event)) {
                self.lanes.finish(&event.clock);
            }
        } else {
            self.finish_everything();
        }
    }

    pub(super) fn note_untimed(&mut self, call: &Call, site: Site) {
        for object in events(call) {
            let Some((recorded, finished)) =
                event_of(object).map(|event| (event.recorded, self.lanes.has_finished(&event.clock)))
            else {
                continue;
            };
            self.observe(site, Certainty::Certain, Fact::Untimed { event: object.clone(), recorded, finished });
        }
    }
}
