//! Follows a process's NCCL calls.
//!
//! A rank joins, calls a collective and leaves at the entry of a call, since that is where it may wait for the others for ever.

use super::buffers;
use crate::event::{Meeting, Membership, NcclOperation, Rendezvous, ThreadId};
use crate::model::calls::{Call, CallEnv};
use crate::model::change::Change;
use crate::model::contents::Contents;
use crate::model::objects::{ObjectId, Objects};
use crate::model::observations::{CommunicatorChange, Departure, NcclCall, Observations};
use crate::model::order::Clock;
use crate::model::work::Access;
use cutrace_wire::api::{Communication, Effect, Kind, Role};
use cutrace_wire::message::CallInfo;
use cutrace_wire::nccl;
use rustc_hash::FxHashMap;
use siphasher::sip::SipHasher24;
use std::collections::BTreeMap;

/// The operations in one group past this many are counted, but are no work on their streams.
const MAX_GROUPED: usize = 1 << 16;

pub struct Communicator {
    pub member: Membership,
    pub collectives: u64,
    pub latest: Option<NcclCall>,
    /// How often it has been split. Every rank takes part in each split.
    pub splits: u64,
    /// Its latest operation on a stream, and all that comes before that.
    pub clock: Clock,
}

/// An operation that NCCL is to put on a stream.
pub struct Launch {
    pub call: NcclCall,
    /// The communicator's.
    pub handle: u64,
    /// The stream's handle, and its object if the program has made it.
    pub stream: (u64, Option<ObjectId>),
    pub accesses: Vec<Access>,
}

/// What a thread has asked for since its outermost `ncclGroupStart`, or in the call that it is in.
#[derive(Default)]
struct Group {
    depth: u32,
    launches: Vec<Launch>,
}

#[derive(Default)]
pub struct Communicators {
    /// By handle.
    pub all: BTreeMap<u64, Communicator>,
    groups: FxHashMap<ThreadId, Group>,
}

/// It must never change, since the ranks of a job may be traced by different releases.
fn identity<const N: usize>(parts: [u64; N]) -> u64 {
    SipHasher24::new().hash(parts.map(u64::to_le_bytes).as_flattened())
}

fn membership(communicator: u64, rank: u32, size: u32) -> Option<Membership> {
    Some(Membership { communicator, rank, size }).filter(|member| member.is_possible())
}

/// The place that a call with a unique id asks for.
fn requested_membership(call: &Call) -> Option<Membership> {
    membership(call.value(Role::Digest)?, call.named("rank")? as u32, call.named("ranks")? as u32)
}

fn operation(call: &Call, kind: Communication) -> Option<NcclOperation> {
    Some(NcclOperation {
        kind,
        count: call.named("count")?,
        data_type: call.value(Role::NcclType)? as u32,
        reduction: call.value(Role::Reduction).map(|number| (number as u32).min(nccl::CUSTOM_REDUCTION)),
        root: call.named("root").or(call.named("peer")).map(|rank| rank as u32),
    })
}

fn announce(changes: &mut Vec<Change>, change: CommunicatorChange) {
    changes.push(Change::Communicator(Box::new(change)));
}

impl Communicator {
    pub fn new(member: Membership) -> Self {
        Self { member, collectives: 0, latest: None, splits: 0, clock: Clock::default() }
    }
}

impl Communicators {
    pub fn enter(
        &mut self,
        call: &Call,
        env: &CallEnv<'_>,
        (objects, contents): (&Objects, &mut Contents),
        (observations, changes): (&mut Observations, &mut Vec<Change>),
    ) {
        match call.api.effect {
            Effect::JoinCommunicator if let Some(member) = requested_membership(call) => {
                announce(changes, CommunicatorChange::Joined(member, env.site));
            }
            Effect::LeaveCommunicator => {
                let is_orderly = matches!(call.api.name, "ncclCommFinalize" | "ncclCommDestroy");
                let departure = if is_orderly { Departure::Finalized } else { Departure::Aborted };
                self.leave(call.named("comm"), departure, env, changes);
            }
            Effect::SplitCommunicator if call.api.name == "ncclCommShrink" => {
                self.leave(call.named("parent"), Departure::Aborted, env, changes);
            }
            Effect::Communicate(kind) if let Some(operation) = operation(call, kind) => {
                let handle = call.named("comm").unwrap_or(0);
                if let Some(called) = self.count(handle, operation, env, changes) {
                    let given = (&operation, called.meeting.member);
                    let accesses = buffers::accesses((call, env.site), given, objects, contents, observations);
                    let stream = (call.named("stream").unwrap_or(0), call.object(Role::Use(Kind::Stream)));
                    let launches = &mut self.groups.entry(env.site.thread).or_default().launches;
                    launches.extend((launches.len() < MAX_GROUPED).then_some(Launch {
                        call: called,
                        handle,
                        stream,
                        accesses,
                    }));
                }
                let buffers = call.fields().filter(|(field, _)| matches!(field.role, Role::Pointer | Role::Output));
                buffers.filter_map(|(_, address)| objects.memory(address)).for_each(|it| _ = contents.expose(it.id));
            }
            _ => {}
        }
    }

    /// `None` if the operation does nothing, or its communicator is not known.
    fn count(
        &mut self,
        handle: u64,
        operation: NcclOperation,
        env: &CallEnv<'_>,
        changes: &mut Vec<Change>,
    ) -> Option<NcclCall> {
        let is_collective = operation.kind.is_collective();
        // NCCL drops an empty collective, so the other ranks need not call it.
        if is_collective && operation.count == 0 {
            return None;
        }
        let Some(communicator) = self.all.get_mut(&handle) else {
            changes.extend(is_collective.then(|| Change::Communicator(Box::new(CommunicatorChange::Unidentified))));
            return None;
        };
        communicator.collectives = communicator.collectives.saturating_add(is_collective.into());
        let rendezvous = match is_collective {
            true => Rendezvous::Collective(communicator.collectives),
            false => Rendezvous::Peer(operation.root?),
        };
        let called =
            NcclCall { meeting: Meeting { member: communicator.member, rendezvous }, operation, site: env.site };
        if is_collective {
            communicator.latest = Some(called);
            announce(changes, CommunicatorChange::Called(called));
        }
        Some(called)
    }

    fn leave(&self, handle: Option<u64>, departure: Departure, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        if let Some(communicator) = handle.and_then(|handle| self.all.get(&handle)) {
            announce(changes, CommunicatorChange::Left(communicator.member, departure, Some(env.site)));
        }
    }

    /// Returns the operations that the call has put on their streams.
    pub fn exit(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) -> Vec<Launch> {
        match call.api.effect {
            Effect::BeginGroup => self.groups.entry(env.site.thread).or_default().depth += 1,
            Effect::EndGroup | Effect::Communicate(_) => return self.launch(call, env, changes),
            _ if !call.succeeded() => {}
            Effect::JoinCommunicator => self.join(call, env, changes),
            Effect::SplitCommunicator => self.split(call, env, changes),
            Effect::LeaveCommunicator if matches!(call.api.name, "ncclCommDestroy" | "ncclCommAbort") => {
                self.all.remove(&call.named("comm").unwrap_or(0));
            }
            _ => {}
        }
        Vec::new()
    }

    fn launch(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) -> Vec<Launch> {
        let Some(group) = self.groups.get_mut(&env.site.thread) else { return Vec::new() };
        group.depth = group.depth.saturating_sub((call.api.effect == Effect::EndGroup).into());
        if group.depth > 0 {
            return Vec::new();
        }
        let launches = self.groups.remove(&env.site.thread).unwrap_or_default().launches;
        if call.succeeded() && call.api.name != "ncclGroupSimulateEnd" {
            return launches;
        }
        // They have been counted, and any of them may not run.
        for Launch { call, .. } in launches.iter().filter(|launch| launch.call.operation.kind.is_collective()) {
            announce(changes, CommunicatorChange::Left(call.meeting.member, Departure::Unknown, Some(env.site)));
        }
        Vec::new()
    }

    fn join(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        self.set(call.named("comm"), requested_membership(call));
        // ncclCommInitAll has all the ranks in one process.
        let (pid, _) = env.catalog.pid_and_tid(env.site.thread);
        let communicator = identity([env.catalog.session.start_unix_ns, pid.into(), env.site.time]);
        for ((_, handle), rank) in call.elements().zip(0..) {
            let member = membership(communicator, rank, call.named("ranks").unwrap_or(0) as u32);
            self.set(Some(handle), member);
            member.into_iter().for_each(|member| announce(changes, CommunicatorChange::Joined(member, env.site)));
        }
    }

    fn split(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        let communicator = call.named("parent").and_then(|handle| self.all.get_mut(&handle)).map(|parent| {
            let color = call.named("color");
            parent.splits = parent.splits.wrapping_add(color.is_some().into());
            identity([
                parent.member.communicator,
                parent.splits,
                color.unwrap_or(u64::MAX),
                call.named("excluded").unwrap_or(0),
            ])
        });
        let member = match (communicator, call.info) {
            (Some(communicator), Some(CallInfo::Member { rank, size })) => membership(communicator, rank, size),
            _ => None,
        };
        self.set(call.named("comm"), member);
        member.into_iter().for_each(|member| announce(changes, CommunicatorChange::Joined(member, env.site)));
    }

    fn set(&mut self, handle: Option<u64>, member: Option<Membership>) {
        match (handle, member) {
            (Some(handle), Some(member)) => self.all.insert(handle, Communicator::new(member)),
            (handle, _) => handle.and_then(|handle| self.all.remove(&handle)),
        };
    }

    /// What a thread that is blocked in `call` waits for.
    pub fn meeting_in(&self, call: &Call, thread: ThreadId) -> Option<Meeting> {
        match call.api.effect {
            Effect::JoinCommunicator => {
                requested_membership(call).map(|member| Meeting { member, rendezvous: Rendezvous::Creation })
            }
            Effect::Communicate(_) | Effect::EndGroup => Some(self.groups.get(&thread)?.launches.last()?.call.meeting),
            _ => None,
        }
    }

    pub fn lose_history(&mut self, changes: &mut Vec<Change>) {
        for communicator in std::mem::take(self).all.into_values() {
            announce(changes, CommunicatorChange::Left(communicator.member, Departure::Unknown, None));
        }
    }

    /// The buffers of the operations that have not been launched.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let launches = self.groups.values().flat_map(|group| &group.launches);
        launches.flat_map(|launch| &launch.accesses).filter_map(|access| access.object)
    }
}
