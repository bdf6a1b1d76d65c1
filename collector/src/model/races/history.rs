//! Keeps each object's unfinished accesses, and compares each new one with those on other streams.

use super::conflict::{conflict, share_data, unordered};
use super::dropped_blocks::DroppedBlocks;
use super::early_waits::EarlyWaits;
use super::older_accesses::OlderAccesses;
use crate::model::objects::{Object, ObjectId};
use crate::model::observations::{Conflict, Fact, Observations};
use crate::model::order::{Position, StreamOrder};
use crate::model::site::{CallSite, Seq};
use crate::model::work::{Doubt, Doubts, QueuedAccess};
use rustc_hash::FxHashMap;

/// The most unfinished accesses to one object that each new one is compared with, wherever in the object they are.
const MAX_ACCESSES: usize = 32;

#[derive(Default)]
pub struct AccessHistory {
    /// The latest accesses to each object that are not known to have finished, by the object's slot.
    accesses: Vec<Vec<QueuedAccess>>,
    older: FxHashMap<ObjectId, OlderAccesses>,
    /// An access may have raced with one that there was no room for.
    pub may_have_missed_race: bool,
    /// Where each piece of stream-ordered memory was allocated.
    allocated: FxHashMap<ObjectId, Position>,
    pub dropped_blocks: DroppedBlocks,
    pub early_waits: EarlyWaits,
    /// The last time that a copy or a memset may have run out of order.
    pub last_transfer_race: Seq,
}

impl AccessHistory {
    /// Stream-ordered memory exists from this position on.
    pub fn allocate(&mut self, id: ObjectId, position: Position) {
        self.allocated.insert(id, position);
    }

    pub fn remove(&mut self, id: ObjectId) {
        self.allocated.remove(&id);
        self.older.remove(&id);
        if let Some(accesses) = self.accesses.get_mut(id.slot()) {
            accesses.clear();
            accesses.shrink_to(1);
        }
    }

    pub fn accesses(&self, id: ObjectId) -> &[QueuedAccess] {
        self.accesses.get(id.slot()).map_or(&[], Vec::as_slice)
    }

    /// Enough of the object's accesses that whatever waits for these has waited for them all.
    pub fn users(&self, id: ObjectId) -> impl Iterator<Item = &QueuedAccess> {
        self.accesses(id).iter().chain(self.older.get(&id).into_iter().flat_map(OlderAccesses::latest))
    }

    /// Adds an access, whose work is the latest on its stream.
    pub fn access(&mut self, object: &Object, later: QueuedAccess, order: &StreamOrder, out: &mut Observations) {
        if object.block.is_some_and(|block| !block.is_private) {
            self.dropped_blocks.reuse(object, &later, order, out);
        }
        let slot = object.id.slot();
        if self.accesses.len() <= slot {
            self.accesses.resize_with(slot + 1, Vec::new);
        }
        let (accesses, allocated) = (&mut self.accesses[slot], self.allocated.get(&object.id).copied());
        if let Some(doubts) = allocated.and_then(|at| unordered(order.between(at, Some(later.position)))) {
            out.add_conflict(later.site, doubts.union(later.doubts), || Fact::UsedBeforeAllocation { object: *object });
        }
        // A later access of the same shape on the same stream stands for the earlier one too.
        let is_repeated = |earlier: &QueuedAccess| {
            let shape = |it: &QueuedAccess| (it.position.queue, it.address, it.writes, it.touches_address);
            shape(earlier) == shape(&later) && !earlier.fills_block && earlier.region() == later.region()
        };
        if self.older.get_mut(&object.id).is_some_and(|older| !older.drop_finished(order)) {
            self.older.remove(&object.id);
        }
        let older = self.older.get(&object.id);
        if let ([only], None) = (&mut accesses[..], older)
            && (is_repeated(only) || order.is_finished(only.position))
        {
            *only = later;
            return;
        }
        accesses.retain(|earlier| !order.is_finished(earlier.position) && !is_repeated(earlier));
        self.may_have_missed_race |= older.is_some_and(|older| older.may_miss_race(&later, order));
        let latest = accesses.iter().filter(|earlier| earlier.position.queue != later.position.queue);
        for earlier in latest.chain(older.into_iter().flat_map(|older| older.meeting(&later, order))) {
            if earlier.is_ordered_with(&later) {
                continue;
            }
            let Some(order_doubts) = unordered(order.between(earlier.position, Some(later.position))) else { continue };
            let both = || Conflict { object: *object, earlier: earlier.clone(), later: later.clone() };
            if !self.early_waits.is_empty() && share_data(earlier, &later, object) {
                self.early_waits.shared(&both(), order_doubts.union(earlier.doubts).union(later.doubts), out);
            }
            if let Some(doubts) = conflict(earlier, &later, object) {
                if earlier.region().or(later.region()).is_some() {
                    self.last_transfer_race = later.position.seq;
                }
                out.add_conflict(later.site, doubts.union(order_doubts), || Fact::Race(Box::new(both())));
            }
        }
        match accesses.len() {
            MAX_ACCESSES => self.older.entry(object.id).or_default().add(accesses.remove(0)),
            // Most objects never have a second one.
            0 => accesses.reserve_exact(1),
            _ => {}
        }
        accesses.push(later);
    }

    /// Checks a release at `position` on a stream. Without a position, the release waits for nothing.
    pub fn release(
        &self,
        object: &Object,
        site: CallSite,
        position: Option<Position>,
        order: &StreamOrder,
        out: &mut Observations,
    ) {
        let (accesses, allocated) = (self.accesses(object.id), self.allocated.get(&object.id).copied());
        let doubts_of = |earlier: Position| -> Option<Doubts> { unordered(order.between(earlier, position)) };
        let users = self.users(object.id).filter_map(|user| Some((doubts_of(user.position)?.union(user.doubts), user)));
        let is_in_use = out.add_alternatives(site, users, |user| Fact::ReleasedWhileInUse {
            object: *object,
            user: Box::new(user.clone()),
        });
        if !is_in_use
            && position.is_some()
            && let Some(allocated) = allocated
            && let Some(doubts) = doubts_of(allocated)
        {
            let is_abandoned = accesses.is_empty() && order.stream_at(allocated).is_none();
            out.add(
                site,
                doubts.with_if(is_abandoned, Doubt::NeverUsed),
                Fact::UsedBeforeAllocation { object: *object },
            );
        }
    }
}
