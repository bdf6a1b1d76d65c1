//! Happens-before between streams and the host.
//!
//! Where it has to approximate, it assumes more order than there is, which can hide a race but never invent one. What one
//! host thread has waited for counts for all of them.

use super::clock::{Clock, Position};
use super::stream::{Stream, StreamId, StreamKind};
use crate::event::ThreadId;
use crate::model::objects::ObjectId;
use crate::model::site::{CallSite, Seq};
use rustc_hash::FxHashMap;

/// Past this many streams with unfinished work, the one that has been idle longest is taken to have finished.
pub(super) const MAX_QUEUES: usize = 256;

/// How earlier work relates to later work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Before,
    /// Something that the trace cannot see may order them.
    Unknown,
    Unordered,
}

/// A stream gets a queue at its first use. The queue outlives the stream until its work has finished.
struct Queue {
    owner: Option<StreamId>,
    context: u64,
    kind: StreamKind,
    /// Its latest work, and all that comes before that.
    clock: Clock,
    /// It is listed in `StreamOrder::busy`.
    is_busy: bool,
}

#[derive(Default)]
pub struct Event {
    pub last_record: Option<CallSite>,
    pub clock: Clock,
}

#[derive(Default)]
pub struct StreamOrder {
    streams: FxHashMap<ObjectId, Stream>,
    events: FxHashMap<ObjectId, Event>,
    queues: Vec<Queue>,
    queue_of: FxHashMap<StreamId, usize>,
    /// The queues that may have unfinished work, so that idle streams cost nothing.
    busy: Vec<usize>,
    /// For each context, the last work that all of its later work follows.
    barriers: FxHashMap<u64, Clock>,
    /// What the host has waited for.
    finished: Clock,
    /// What the host may know to have finished, through a callback or a flag in memory.
    signalled: Clock,
    /// Unfinished work has been taken for finished, since there were too many streams.
    pub has_forgotten_work: bool,
}

impl StreamOrder {
    pub fn add_stream(&mut self, id: ObjectId, stream: Stream) {
        self.streams.insert(id, stream);
    }

    pub fn stream(&self, id: ObjectId) -> Option<Stream> {
        self.streams.get(&id).copied()
    }

    /// The stream of unfinished work, unless it has been destroyed.
    pub fn stream_at(&self, position: Position) -> Option<StreamId> {
        self.queues[position.queue].owner
    }

    pub fn remove_stream(&mut self, id: ObjectId) {
        if let Some(queue) = self.streams.remove(&id).and_then(|stream| self.queue_of.remove(&stream.id)) {
            self.queues[queue].owner = None;
        }
    }

    /// Removes the thread's default streams.
    pub fn end_thread(&mut self, thread: ThreadId) {
        let is_its = |id: &StreamId| matches!(id, StreamId::Default(_, Some(owner)) if *owner == thread);
        for (_, queue) in self.queue_of.extract_if(|id, _| is_its(id)) {
            self.queues[queue].owner = None;
        }
    }

    pub fn add_event(&mut self, id: ObjectId) {
        self.events.insert(id, Event::default());
    }

    pub fn event(&self, id: ObjectId) -> Option<&Event> {
        self.events.get(&id)
    }

    pub fn remove_event(&mut self, id: ObjectId) {
        self.events.remove(&id);
    }

    /// Puts a piece of work on a stream, after whatever the default streams' rules put before it.
    pub fn enqueue(&mut self, stream: Stream, seq: Seq) -> Position {
        let queue = match self.queue_of.get(&stream.id) {
            Some(queue) => *queue,
            None => self.open_queue(Some(stream.id), stream.context, stream.kind),
        };
        match stream.kind {
            StreamKind::Legacy => self.wait_for_all(queue, StreamKind::Blocking),
            StreamKind::Blocking => self.wait_for_all(queue, StreamKind::Legacy),
            StreamKind::NonBlocking => {}
        }
        self.append(Position { queue, seq })
    }

    /// Adds a piece of work that is not ordered with any other.
    pub fn enqueue_alone(&mut self, seq: Seq) -> Position {
        let queue = self.open_queue(None, 0, StreamKind::NonBlocking);
        self.append(Position { queue, seq })
    }

    /// Orders `position`, the latest work in its queue, after all earlier work in `contexts` and before all later work.
    pub fn serialize(&mut self, position: Position, contexts: &[u64]) {
        let mut barrier = self.clock(position).clone();
        let is_affected = |queue: &Queue| contexts.contains(&queue.context);
        self.queues.iter().filter(|queue| is_affected(queue)).for_each(|queue| barrier.join(&queue.clock));
        self.queues.iter_mut().filter(|queue| is_affected(queue)).for_each(|queue| queue.clock.join(&barrier));
        self.barriers.extend(contexts.iter().map(|context| (*context, barrier.clone())));
    }

    /// Makes an event stand for the work at `position`, which is the latest in its queue.
    pub fn record(&mut self, event: ObjectId, site: CallSite, position: Position) {
        if let Some(event) = self.events.get_mut(&event) {
            event.clock.clone_from(&self.queues[position.queue].clock);
            event.last_record = Some(site);
        }
    }

    /// Makes an event stand for all the work so far.
    pub fn record_everything(&mut self, event: ObjectId, site: CallSite) {
        if let Some(event) = self.events.get_mut(&event) {
            *event = Event { last_record: Some(site), clock: Clock::default() };
            self.queues.iter().for_each(|queue| event.clock.join(&queue.clock));
        }
    }

    /// A record during a capture stands for no work that runs.
    pub fn record_in_capture(&mut self, event: ObjectId, site: CallSite) {
        if let Some(event) = self.events.get_mut(&event) {
            event.last_record = Some(site);
        }
    }

    /// Orders `position`, the latest work in its queue, after the event's last record.
    pub fn wait(&mut self, event: ObjectId, position: Position) {
        if let Some(event) = self.events.get(&event) {
            self.queues[position.queue].clock.join(&event.clock);
        }
    }

    /// Orders `position`, the latest work in its queue, after everything in `clock`.
    pub fn wait_for_clock(&mut self, clock: &Clock, position: Position) {
        self.queues[position.queue].clock.join(clock);
    }

    /// The queue waits for something that the trace cannot see happen.
    pub fn wait_for_unseen(&mut self, position: Position) {
        self.queues[position.queue].clock.has_unseen_order = true;
    }

    /// The host may learn of the work up to `position` without a call.
    pub fn signal_host(&mut self, position: Position) {
        self.signalled.join(&self.queues[position.queue].clock);
    }

    /// The host may learn of all the work in `clock` without a call.
    pub fn signal_host_of(&mut self, clock: &Clock) {
        self.signalled.join(clock);
    }

    /// Everything up to and including the latest work in the queue of `position`.
    pub fn clock(&self, position: Position) -> &Clock {
        &self.queues[position.queue].clock
    }

    /// Everything up to the latest work of a stream that the program made. `None` if it has had no work.
    pub fn clock_of_stream(&self, id: ObjectId) -> Option<&Clock> {
        Some(&self.queues[*self.queue_of.get(&self.streams.get(&id)?.id)?].clock)
    }

    pub fn finish(&mut self, clock: &Clock) {
        self.finished.join(clock);
    }

    pub fn finish_queue(&mut self, position: Position) {
        self.finished.join(&self.queues[position.queue].clock);
    }

    pub fn finish_event(&mut self, event: ObjectId) {
        if let Some(event) = self.events.get(&event) {
            self.finished.join(&event.clock);
        }
    }

    pub fn finish_contexts(&mut self, is_wanted: impl Fn(u64) -> bool) {
        let is_everything = self.busy.iter().all(|at| is_wanted(self.queues[*at].context));
        for &at in &self.busy {
            let queue = &self.queues[at];
            if is_everything {
                // Whatever this queue has waited for is in one of the others, so no join is needed.
                self.finished.advance(Position { queue: at, seq: queue.clock.get(at) });
                self.finished.has_unseen_order |= queue.clock.has_unseen_order;
            } else if is_wanted(queue.context) {
                self.finished.join(&queue.clock);
            }
        }
        self.unlist_idle_queues();
    }

    pub fn finish_all(&mut self) {
        self.finish_contexts(|_| true);
    }

    pub fn is_finished(&self, position: Position) -> bool {
        self.finished.includes(position)
    }

    pub fn is_all_finished(&self, clock: &Clock) -> bool {
        clock.positions().all(|position| self.is_finished(position))
    }

    /// The context of each queue that has unfinished work.
    pub fn busy_contexts(&self) -> impl Iterator<Item = u64> {
        self.busy.iter().filter(|at| !self.is_finished(self.latest(**at))).map(|at| self.queues[*at].context)
    }

    pub fn has_unfinished_signal(&self) -> bool {
        !self.is_all_finished(&self.signalled)
    }

    /// Whether everything in `clock` has finished or comes before `later`, the latest work in its queue.
    pub fn all_precede(&self, clock: &Clock, later: Position) -> bool {
        clock.positions().all(|earlier| self.between(earlier, Some(later)) == Order::Before)
    }

    /// How `earlier` is ordered with `later`, which is the latest work in its queue, or `None` for the host.
    pub fn between(&self, earlier: Position, later: Option<Position>) -> Order {
        let clock = later.map_or(&self.finished, |later| self.clock(later));
        if clock.includes(earlier) || self.is_finished(earlier) {
            Order::Before
        } else if clock.has_unseen_order || self.signalled.includes(earlier) {
            Order::Unknown
        } else {
            Order::Unordered
        }
    }

    fn latest(&self, queue: usize) -> Position {
        Position { queue, seq: self.queues[queue].clock.get(queue) }
    }

    fn append(&mut self, position: Position) -> Position {
        let queue = &mut self.queues[position.queue];
        queue.clock.advance(position);
        if !std::mem::replace(&mut queue.is_busy, true) {
            self.busy.push(position.queue);
        }
        position
    }

    /// Takes the queues whose work has finished out of `busy`. One that has waited for something unseen stays, since it
    /// passes that doubt on to whoever waits for it.
    fn unlist_idle_queues(&mut self) {
        self.busy.retain(|&at| {
            let queue = &mut self.queues[at];
            queue.is_busy = self.finished.get(at) < queue.clock.get(at) || queue.clock.has_unseen_order;
            queue.is_busy
        });
    }

    /// Makes `queue` wait for each queue of this kind in its context.
    fn wait_for_all(&mut self, queue: usize, kind: StreamKind) {
        if self.busy.len() > 1 {
            self.unlist_idle_queues();
        }
        for &other in &self.busy {
            let latest = self.latest(other);
            if let Ok([own, other]) = self.queues.get_disjoint_mut([queue, other])
                && (other.context, other.kind) == (own.context, kind)
                && !own.clock.includes(latest)
            {
                own.clock.join(&other.clock);
            }
        }
    }

    fn open_queue(&mut self, owner: Option<StreamId>, context: u64, kind: StreamKind) -> usize {
        let clock = self.barriers.get(&context).cloned().unwrap_or_default();
        let (queue, count) = (Queue { owner, context, kind, clock, is_busy: false }, self.queues.len());
        let unused = (0..count).find(|at| self.queues[*at].owner.is_none() && self.is_finished(self.latest(*at)));
        let idlest = || (0..count).min_by_key(|at| self.latest(*at).seq).filter(|_| count == MAX_QUEUES);
        let at = unused.or_else(idlest).unwrap_or(count);
        if at == count {
            self.queues.push(queue);
        } else {
            let old = std::mem::replace(&mut self.queues[at], queue);
            self.queues[at].is_busy = old.is_busy;
            // An unused queue's own work has finished, but a peer copy may have put unfinished work into its clock since.
            if unused.is_none() {
                self.has_forgotten_work |= !self.is_all_finished(&old.clock);
                self.finished.join(&old.clock);
            }
            if let Some(owner) = old.owner {
                self.queue_of.remove(&owner);
            }
        }
        self.queue_of.extend(owner.map(|owner| (owner, at)));
        at
    }
}
