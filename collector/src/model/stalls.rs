//! What the host waits for, and what on the streams may be holding it up.

use super::calls::{Call, CallTree, Outcome};
use super::communicators::Communicators;
use super::in_flight::{InFlight, UnfinishedLaunch};
use super::objects::{ObjectId, Objects};
use super::observations::{Blocker, NcclCall, Obstacle, Stall};
use super::order::{Clock, Position, StreamOrder};
use super::site::CallSite;
use crate::event::{Catalog, Time};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::libraries::LibraryRole;
use cutrace_wire::status::Status;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

const MAX_GATES: usize = 256;
const MAX_WRITTEN_VALUES: usize = 1024;
const MAX_POLLED: usize = 16;
const MAX_NCCL_OPERATIONS: usize = 4096;

/// Work that has no progress mark, and that ends only when something outside its stream happens.
struct Gate {
    site: CallSite,
    position: Position,
    /// All the work that is ordered before the gate.
    clock: Clock,
    obstacle: Obstacle,
}

/// An NCCL operation on a stream.
struct QueuedNcclCall {
    call: NcclCall,
    /// The call that put the operation on its stream: `call` itself, or the end of its group.
    launched_by: CallSite,
    position: Position,
}

#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Stream(ObjectId),
    Event(ObjectId),
    /// The whole device, or a default stream, which may wait for any other.
    Everything,
}

/// Queries that have all been answered with "not ready", with no new work in between.
struct Polling {
    awaited: Awaited,
    since: Time,
    latest: CallSite,
}

/// The stall in progress, as the call whose return or the polling whose success will end it.
enum Open {
    Call(CallSite),
    Polling(Awaited),
}

#[derive(Default)]
pub struct Stalls {
    gates: VecDeque<Gate>,
    /// The latest call that had a stream write each address.
    writers: FxHashMap<u64, CallSite>,
    nccl_calls: VecDeque<QueuedNcclCall>,
    polled: Vec<Polling>,
    open: Option<Open>,
}

/// What a stall is described from.
#[derive(Clone, Copy)]
pub struct StallInputs<'a> {
    pub objects: &'a Objects,
    pub order: &'a StreamOrder,
    pub in_flight: &'a InFlight,
    pub communicators: &'a Communicators,
    pub catalog: &'a Catalog,
    /// The progress marks that no stream has reached.
    pub unreached: &'a [u32],
}

impl Awaited {
    fn by(call: &Call) -> Self {
        let awaited = match call.api.effect {
            Effect::SyncStream => call.object(Role::Use(Kind::Stream)).map(Self::Stream),
            Effect::SyncEvent => call.object(Role::Use(Kind::Event)).map(Self::Event),
            _ => None,
        };
        awaited.unwrap_or(Self::Everything)
    }

    fn clock(self, order: &StreamOrder) -> Option<&Clock> {
        match self {
            Self::Stream(stream) => order.clock_of_stream(stream),
            Self::Event(event) => order.event(event).map(|event| &event.clock),
            Self::Everything => None,
        }
    }
}

impl Stalls {
    /// Follows a driver call that has returned. Returns whether that ends a stall in which the host was polling.
    #[inline]
    pub fn follow_call(&mut self, call: &Call, site: CallSite) -> bool {
        use Effect::*;
        match call.api.effect {
            SyncStream | SyncEvent if call.status() == Some(Status::NOT_READY) => self.poll(Awaited::by(call), site),
            _ if self.polled.is_empty() => return false,
            SyncStream | SyncEvent => self.polled.retain(|polling| polling.awaited != Awaited::by(call)),
            Launch | LaunchGraph | Copy | Memset | RecordEvent | SyncContext => self.polled.clear(),
            _ => {}
        }
        let is_polled = |awaited: &Awaited| self.polled.iter().any(|polling| polling.awaited == *awaited);
        self.open.take_if(|open| matches!(open, Open::Polling(awaited) if !is_polled(awaited))).is_some()
    }

    fn poll(&mut self, awaited: Awaited, site: CallSite) {
        if let Some(polling) = self.polled.iter_mut().find(|polling| polling.awaited == awaited) {
            polling.latest = site;
        } else if self.polled.len() < MAX_POLLED {
            self.polled.push(Polling { awaited, since: site.time, latest: site });
        }
    }

    /// Returns whether the end of this call ends a stall.
    #[inline]
    pub fn finish_call(&mut self, tree: &CallTree) -> bool {
        let is_it = |open: &mut Open| matches!(open, Open::Call(site) if site.thread == tree.site.thread);
        self.open.take_if(is_it).is_some() && !matches!(tree.root().outcome, Outcome::Interrupted(_))
    }

    /// Follows a host function, or a wait for or a write of a value, which is the latest work on its stream.
    pub fn follow_queued(&mut self, call: &Call, site: CallSite, position: Position, order: &StreamOrder) {
        let obstacle = match (call.api.effect, call.value(Role::Pointer)) {
            (Effect::ExternalWait, Some(address)) => Obstacle::Value { address, memory: None, writer: None },
            (Effect::ExternalWait, None) => Obstacle::Signal,
            (_, Some(address)) => {
                if self.writers.len() == MAX_WRITTEN_VALUES {
                    self.writers.clear();
                }
                self.writers.insert(address, site);
                return;
            }
            _ if call.api.name.contains("Semaphore") => return,
            _ => Obstacle::HostFunction,
        };
        while self.gates.pop_front_if(|gate| order.is_finished(gate.position)).is_some() {}
        if self.gates.len() == MAX_GATES {
            self.gates.pop_front();
        }
        self.gates.push_back(Gate { site, position, clock: order.clock(position).clone(), obstacle });
    }

    pub fn follow_nccl(&mut self, call: NcclCall, launched_by: CallSite, position: Position, order: &StreamOrder) {
        while self.nccl_calls.pop_front_if(|queued| order.is_finished(queued.position)).is_some() {}
        if self.nccl_calls.len() == MAX_NCCL_OPERATIONS {
            self.nccl_calls.pop_front();
        }
        self.nccl_calls.push_back(QueuedNcclCall { call, launched_by, position });
    }

    /// The operation that a kernel of NCCL's runs. Of a group, it is the last collective, which the fewest ranks have reached.
    pub fn nccl_call_of(&self, launch: &UnfinishedLaunch<'_>, catalog: &Catalog) -> Option<NcclCall> {
        let is_same_call = |site: CallSite| (site.thread, site.time) == (launch.site.thread, launch.site.time);
        let in_call = self.nccl_calls.iter().filter(|queued| is_same_call(queued.launched_by));
        // A communicator that does not block launches from a thread of its own, after the call.
        let before = || {
            let is_before = |at: Position| at.queue == launch.position.queue && at.seq < launch.position.seq;
            let is_nccl = catalog.caller(launch.site.stack)?.is(LibraryRole::Nccl);
            self.nccl_calls.iter().rfind(|queued| is_nccl && is_before(queued.position))
        };
        in_call
            .max_by_key(|queued| queued.call.operation.kind.is_collective())
            .or_else(before)
            .map(|queued| queued.call)
    }

    pub fn is_stalled(&self) -> bool {
        self.open.is_some()
    }

    /// The latest query of each thing that is being polled, and when the polling began.
    pub fn polls(&self) -> impl Iterator<Item = (CallSite, Time)> {
        self.polled.iter().map(|polling| (polling.latest, polling.since))
    }

    /// Begins a stall at the call that was entered at `time`: one of `in_progress`, or a query.
    pub fn begin(
        &mut self,
        time: Time,
        waited: Time,
        in_progress: &[&CallTree],
        inputs: StallInputs<'_>,
    ) -> Option<Stall> {
        let blocked = in_progress.iter().find(|tree| tree.site.time == time);
        let pending = blocked.into_iter().flat_map(|tree| tree.calls.iter());
        let pending: Vec<_> = pending.filter(|call| call.outcome == Outcome::Unknown).collect();
        let (site, awaited, open) = match blocked {
            Some(tree) => {
                let awaited = pending.iter().map(|call| Awaited::by(call)).find(|it| *it != Awaited::Everything);
                (tree.site, awaited.unwrap_or(Awaited::Everything), Open::Call(tree.site))
            }
            None => {
                let polling = self.polled.iter().find(|polling| polling.latest.time == time)?;
                (polling.latest, polling.awaited, Open::Polling(polling.awaited))
            }
        };
        self.open = Some(open);
        let (launches, reached) = inputs.in_flight.unfinished(inputs.unreached, inputs.order);
        let is_earlier = |tree: &&&CallTree| {
            tree.site.thread != site.thread && tree.site.time <= site.time.saturating_add(waited / 2)
        };
        let creation = pending.first().and_then(|call| inputs.communicators.creation_in(call, site.thread));
        let meeting = creation.or_else(|| inputs.communicators.operation_in(pending.first()?, site.thread));
        Some(Stall {
            site,
            waited,
            is_polling: blocked.is_none(),
            may_load_code: pending.iter().any(|call| may_load_code(call)),
            meeting,
            record: if let Awaited::Event(id) = awaited {
                inputs.order.event(id).and_then(|it| it.last_record)
            } else {
                None
            },
            also_blocked: in_progress.iter().filter(is_earlier).map(|tree| tree.site).collect(),
            queued_launches: launches.len() as u64,
            blockers: if creation.is_some() {
                Vec::new()
            } else {
                self.blockers(&launches, &reached, awaited.clock(inputs.order), inputs)
            },
        })
    }

    /// The work in `awaited` that nothing is known to hold up, with what has certainly begun first.
    fn blockers(
        &self,
        launches: &[UnfinishedLaunch<'_>],
        reached: &Clock,
        awaited: Option<&Clock>,
        StallInputs { objects, order, catalog, .. }: StallInputs<'_>,
    ) -> Vec<Blocker> {
        let is_awaited = |position: Position| awaited.is_none_or(|clock| clock.includes(position));
        let mut first = Vec::<&UnfinishedLaunch<'_>>::new();
        for launch in launches.iter().filter(|launch| is_awaited(launch.position)) {
            if !first.iter().any(|earlier| launch.follows(earlier.position)) {
                first.push(launch);
            }
        }
        let gates = self.gates.iter().filter(|gate| {
            let is_finished = order.is_finished(gate.position) || reached.includes(gate.position);
            is_awaited(gate.position)
                && !is_finished
                && !first.iter().any(|launch| gate.clock.includes(launch.position))
        });
        let gates: Vec<_> = gates.collect();
        let of_gates = gates.iter().map(|gate| {
            let obstacle = match gate.obstacle {
                Obstacle::Value { address, .. } => {
                    let memory = objects.live_memory(address).map(|object| object.created_by);
                    Obstacle::Value { address, memory, writer: self.writers.get(&address).copied() }
                }
                other => other,
            };
            Blocker { site: gate.site, obstacle, has_begun: false }
        });
        let of_launches = first.iter().map(|launch| {
            let (site, obstacle) = match self.nccl_call_of(launch, catalog) {
                Some(call) => (call.site, Obstacle::Nccl(call)),
                None if launch.is_graph => (launch.site, Obstacle::Graph),
                None => (launch.site, Obstacle::Kernel(launch.kernel)),
            };
            let has_begun = launch.has_mark() && !gates.iter().any(|gate| launch.follows(gate.position));
            Blocker { site, obstacle, has_begun }
        });
        let mut stacks = FxHashSet::default();
        let mut blockers: Vec<_> = of_gates.chain(of_launches).collect();
        blockers.sort_by_key(|blocker| !blocker.has_begun);
        blockers.retain(|blocker| stacks.insert((blocker.site.stack, blocker.site.api.id)));
        blockers
    }
}

/// The driver loads a module when one of its kernels is first used, and that waits for the device.
fn may_load_code(call: &Call) -> bool {
    call.api.effect == Effect::Launch
        || [Role::New(Kind::Module), Role::New(Kind::Function), Role::Get(Kind::Function)]
            .into_iter()
            .any(|role| call.api.has(role))
}
