//! Follows a process's NCCL calls.
//!
//! A rank joins, calls a collective and leaves at the entry of a call, since that is where it may wait for the others for ever.

use super::buffers;
use super::groups::{Group, Launch};
use super::identity::{Children, identity};
use super::in_progress::InProgress;
use crate::event::{Meeting, Membership, NcclOperation, Rendezvous, ThreadId};
use crate::model::calls::{Call, CallEnv};
use crate::model::change::Change;
use crate::model::contents::Contents;
use crate::model::objects::{ObjectId, Objects};
use crate::model::observations::{CommunicatorChange, Departure, NcclCall, Observations};
use crate::model::order::Clock;
use crate::model::site::CallSite;
use crate::model::work::Work;
use cutrace_wire::api::{Communication, Effect, Kind, Role};
use cutrace_wire::message::CallInfo;
use cutrace_wire::nccl;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The operations in one group past this many are counted, but are no work on their streams.
const MAX_GROUPED: usize = 1 << 16;
const MAX_PENDING_SPLITS: usize = 1 << 12;

pub struct Communicator {
    pub member: Membership,
    /// How many collectives this rank has called, splits included.
    pub collectives: u64,
    pub latest: Option<NcclCall>,
    pub children: Children,
    /// Its latest operation on a stream, and all that comes before that.
    pub clock: Clock,
}

#[derive(Default)]
pub struct Communicators {
    /// By handle.
    pub all: BTreeMap<u64, Communicator>,
    groups: FxHashMap<ThreadId, Group>,
    /// The identity and the call of each split that has returned without a handle, by the address that is to get it.
    pending_splits: BTreeMap<u64, (u64, CallSite)>,
    pub in_progress: InProgress,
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

/// The ranks that a shrink excludes do not call it, so it is no collective.
fn is_split(call: &Call) -> bool {
    call.api.name == "ncclCommSplit"
}

fn announce(changes: &mut Vec<Change>, change: CommunicatorChange) {
    changes.push(Change::Communicator(Box::new(change)));
}

impl Communicator {
    pub fn new(member: Membership) -> Self {
        Self { member, collectives: 0, latest: None, children: Children::default(), clock: Clock::default() }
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
                self.create_in_group(Meeting { member, rendezvous: Rendezvous::Creation }, env.site.thread);
            }
            Effect::LeaveCommunicator => {
                let is_orderly = matches!(call.api.name, "ncclCommFinalize" | "ncclCommDestroy");
                let departure = if is_orderly { Departure::Finalized } else { Departure::Aborted };
                self.leave(call.named("comm"), departure, env, changes);
            }
            Effect::SplitCommunicator if is_split(call) => self.begin_split(call, env, changes),
            Effect::SplitCommunicator if call.named("flags").is_some_and(|flags| flags & nccl::SHRINK_ABORT != 0) => {
                self.leave(call.named("parent"), Departure::Aborted, env, changes);
            }
            Effect::Communicate(kind) if let Some(operation) = operation(call, kind) => {
                let handle = call.named("comm").unwrap_or(0);
                if let Some(called) = self.count(handle, operation, env, changes) {
                    let given = (&operation, called.meeting.member);
                    let accesses = buffers::accesses((call, env.site), given, objects, contents, observations);
                    let stream = (call.named("stream").unwrap_or(0), call.object(Role::Use(Kind::Stream)));
                    let launches = &mut self.groups.entry(env.site.thread).or_default().launches;
                    if launches.len() < MAX_GROUPED {
                        let work = Rc::new(Work::of_accesses(env.site, accesses));
                        launches.push(Launch { call: called, handle, stream, work });
                    } else {
                        announce(changes, CommunicatorChange::PastGroupLimit);
                    }
                }
                let buffers = call.fields().filter(|(field, _)| matches!(field.role, Role::Pointer | Role::Output));
                buffers.filter_map(|(_, address)| objects.memory(address)).for_each(|it| _ = contents.expose(it.id));
            }
            _ => {}
        }
    }

    /// Gives a collective its number, and announces it. Returns `None` if the operation does nothing, or its
    /// communicator is not known.
    fn count(
        &mut self,
        handle: u64,
        operation: NcclOperation,
        env: &CallEnv<'_>,
        changes: &mut Vec<Change>,
    ) -> Option<NcclCall> {
        let is_collective = operation.kind.is_collective();
        // NCCL drops an empty collective, so the other ranks need not call it.
        if is_collective && operation.count == 0 && operation.kind != Communication::Split {
            return None;
        }
        // NCCL refuses a call until the one before it has been launched.
        self.in_progress.finish(handle);
        let Some(communicator) = self.all.get_mut(&handle) else {
            changes.extend((handle != 0).then(|| Change::Communicator(Box::new(CommunicatorChange::Unidentified))));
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

    fn begin_split(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        let handle = call.named("parent").unwrap_or(0);
        let Some(parent) = self.all.get_mut(&handle) else { return };
        parent.children.splits = parent.children.splits.saturating_add(1);
        if let Some(called) = self.count(handle, NcclOperation::SPLIT, env, changes) {
            self.create_in_group(called.meeting, env.site.thread);
        }
    }

    fn create_in_group(&mut self, meeting: Meeting, thread: ThreadId) {
        if let Some(group) = self.groups.get_mut(&thread) {
            group.creation = Some(meeting);
        }
    }

    fn leave(&mut self, handle: Option<u64>, departure: Departure, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        self.in_progress.finish(handle.unwrap_or(0));
        if let Some(communicator) = handle.and_then(|handle| self.all.get(&handle)) {
            announce(changes, CommunicatorChange::Left(communicator.member, departure, Some(env.site)));
        }
    }

    /// Returns the operations that the call has put on their streams.
    pub fn exit(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) -> Vec<Launch> {
        match call.api.effect {
            Effect::BeginGroup => self.groups.entry(env.site.thread).or_default().depth += 1,
            Effect::EndGroup | Effect::Communicate(_) => return self.launch(call, env, changes),
            Effect::SplitCommunicator if is_split(call) && !call.succeeded() => {
                self.leave(call.named("parent"), Departure::Unknown, env, changes);
            }
            Effect::PollCommunicator if !call.succeeded() => self.in_progress.finish(call.named("comm").unwrap_or(0)),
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
        // The group's collectives have been counted, but any of them may not run. So later numbers cannot be trusted.
        for Launch { call, .. } in launches.iter().filter(|launch| launch.call.operation.kind.is_collective()) {
            announce(changes, CommunicatorChange::Left(call.meeting.member, Departure::Unknown, Some(env.site)));
        }
        Vec::new()
    }

    fn join(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        self.set(call.named("comm"), requested_membership(call));
        // ncclCommInitAll has all the ranks in one process.
        let (pid, _) = env.catalog.pid_and_tid(env.site.thread);
        let communicator = identity(&[env.catalog.session.start_unix_ns, pid.into(), env.site.time]);
        for ((_, handle), rank) in call.elements().zip(0..) {
            let member = membership(communicator, rank, call.named("ranks").unwrap_or(0) as u32);
            self.set(Some(handle), member);
            member.into_iter().for_each(|member| announce(changes, CommunicatorChange::Joined(member, env.site)));
        }
    }

    fn split(&mut self, call: &Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        let parent = call.named("parent").and_then(|handle| self.all.get_mut(&handle));
        let child = parent.map(|parent| parent.children.identify(parent.member.communicator, call));
        if let Some(slot) =
            call.find_info(|info| if let CallInfo::SplitPending(slot) = info { Some(slot) } else { None })
        {
            self.pending_splits.remove(&slot);
            if self.pending_splits.len() == MAX_PENDING_SPLITS {
                self.pending_splits.pop_first();
            }
            self.pending_splits.extend(child.map(|child| (slot, (child, env.site))));
        }
        let member = call.find_info(|info| match info {
            CallInfo::Member { rank, size } => membership(child?, rank, size),
            _ => None,
        });
        self.set(call.named("comm"), member);
        member.into_iter().for_each(|member| announce(changes, CommunicatorChange::Joined(member, env.site)));
    }

    /// NCCL has stored `handle` at `slot`, after the split that was given that address had returned.
    pub fn finish_split(&mut self, (slot, handle): (u64, u64), rank: u32, size: u32, changes: &mut Vec<Change>) {
        // The program may have reused its variable for a communicator that it made in another way.
        if let Some((child, site)) = self.pending_splits.remove(&slot).filter(|_| !self.all.contains_key(&handle))
            && let Some(member) = membership(child, rank, size)
        {
            self.set(Some(handle), Some(member));
            announce(changes, CommunicatorChange::Joined(member, site));
        }
    }

    fn set(&mut self, handle: Option<u64>, member: Option<Membership>) {
        match (handle, member) {
            (Some(handle), Some(member)) => self.all.insert(handle, Communicator::new(member)),
            (handle, _) => handle.and_then(|handle| self.all.remove(&handle)),
        };
    }

    /// The creation or the split that a thread which is blocked in `call` waits for, whatever the streams are doing.
    pub fn creation_in(&self, call: &Call, thread: ThreadId) -> Option<Meeting> {
        match call.api.effect {
            Effect::JoinCommunicator => {
                requested_membership(call).map(|member| Meeting { member, rendezvous: Rendezvous::Creation })
            }
            Effect::SplitCommunicator if is_split(call) => Some(self.all.get(&call.named("parent")?)?.latest?.meeting),
            Effect::EndGroup => self.groups.get(&thread)?.creation,
            _ => None,
        }
    }

    /// The operation that a thread which is blocked in `call` is launching.
    pub fn operation_in(&self, call: &Call, thread: ThreadId) -> Option<Meeting> {
        let is_launching = matches!(call.api.effect, Effect::Communicate(_) | Effect::EndGroup);
        Some(self.groups.get(&thread).filter(|_| is_launching)?.launches.last()?.call.meeting)
    }

    pub fn lose_history(&mut self, changes: &mut Vec<Change>) {
        for communicator in std::mem::take(self).all.into_values() {
            announce(changes, CommunicatorChange::Left(communicator.member, Departure::Unknown, None));
        }
    }

    /// The buffers of the operations that have not been launched.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let launches = self.groups.values().flat_map(|group| &group.launches);
        launches.flat_map(|launch| launch.work.objects())
    }
}
