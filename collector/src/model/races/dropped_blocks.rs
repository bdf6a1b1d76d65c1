//! Keeps the unfinished work on a dropped block until its bytes are given to other work, and then compares the two.
//!
//! Dropping a block that is in use is no mistake by itself: `record_stream`, or a wait that comes later, can still order
//! the next use.

use super::conflict::unordered;
use crate::model::objects::Object;
use crate::model::observations::{Fact, Observations, Reuse};
use crate::model::order::StreamOrder;
use crate::model::work::QueuedAccess;
use rangemap::RangeMap;
use std::ops::Range;
use std::rc::Rc;

struct Dropped {
    block: Object,
    users: Vec<QueuedAccess>,
}

impl PartialEq for Dropped {
    fn eq(&self, other: &Self) -> bool {
        self.block.id == other.block.id
    }
}

impl Eq for Dropped {}

#[derive(Default)]
pub struct DroppedBlocks {
    by_address: RangeMap<u64, Rc<Dropped>>,
    /// How many were left by the last search for those whose work has finished.
    left_by_sweep: usize,
}

impl DroppedBlocks {
    pub fn add(&mut self, block: Object, users: Vec<QueuedAccess>, order: &StreamOrder) {
        const FEW: usize = 1024;
        if users.is_empty() || block.size == 0 {
            return;
        }
        self.by_address.insert(block.address..block.end(), Rc::new(Dropped { block, users }));
        if self.by_address.len() > FEW.max(2 * self.left_by_sweep) {
            let is_in_use = |dropped: &Dropped| dropped.users.iter().any(|user| !order.is_finished(user.position));
            self.by_address =
                std::mem::take(&mut self.by_address).into_iter().filter(|(_, it)| is_in_use(it)).collect();
            self.left_by_sweep = self.by_address.len();
        }
    }

    pub fn forget(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.by_address.remove(range);
        }
    }

    /// Compares `later`, which is given `block` and is the latest work on its stream, with the work on the dropped
    /// blocks that had the same bytes.
    pub(super) fn reuse(&mut self, block: &Object, later: &QueuedAccess, order: &StreamOrder, out: &mut Observations) {
        let reached = later.region().map_or(block.address..block.end(), |region| region.start..region.end);
        if reached.is_empty() || !self.by_address.overlaps(&reached) {
            return;
        }
        for (_, dropped) in self.by_address.overlapping(&reached) {
            let meets = |user: &&QueuedAccess| {
                user.address < reached.end && user.region().is_none_or(|region| region.end > reached.start)
            };
            // If both keep to the stream that the pool keeps their block for, the pool has had its own reasons.
            let strays = |user: &&QueuedAccess| {
                !(user.is_on_pool_stream && later.is_on_pool_stream || user.is_ordered_with(later))
            };
            // The drop is at fault if another stream still had the block, and otherwise the stream that took it too early.
            for is_drops_fault in [true, false] {
                let users = dropped.users.iter().filter(|user| user.is_on_pool_stream != is_drops_fault);
                let accounts = users.filter(meets).filter(strays).filter_map(|user| {
                    let doubts = unordered(order.between(user.position, Some(later.position)))?;
                    Some((doubts.union(user.doubts).union(later.doubts), user))
                });
                let site = dropped.block.release.filter(|_| is_drops_fault).map_or(later.site, |release| release.site);
                let reuse = |user: &QueuedAccess| Reuse {
                    dropped: dropped.block,
                    user: user.clone(),
                    successor: *block,
                    later: later.clone(),
                };
                if out.add_alternatives(site, accounts, |user| Fact::ReusedWhileInUse(Box::new(reuse(user)))) {
                    break;
                }
            }
        }
        self.by_address.remove(reached);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{allocate, site, stream, transfer};
    use crate::model::objects::Objects;
    use crate::model::site::Seq;
    use cutrace_wire::api::Side;

    #[test]
    fn a_block_is_kept_only_while_its_work_is_unfinished() {
        let (mut dropped, mut order, mut objects) =
            (DroppedBlocks::default(), StreamOrder::default(), Objects::default());
        for seq in 1..10_000 {
            let block = allocate(&mut objects, seq * 512, 256);
            let is_awaited = seq % 1000 != 1;
            let (work, position) =
                (Rc::new(transfer(&block, Side::Dst)), order.enqueue(stream(1 + u64::from(is_awaited)), Seq(seq)));
            dropped.add(block, vec![work.accesses[0].queued(&work, site(seq), position)], &order);
            if is_awaited {
                order.finish_queue(position);
            }
        }
        assert!(dropped.by_address.len() < 2000);
        assert!((1..10_000).step_by(1000).all(|seq| dropped.by_address.contains_key(&(seq * 512))));
    }
}
