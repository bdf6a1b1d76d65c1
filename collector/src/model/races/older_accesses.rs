//! The unfinished accesses to one object, past the latest few. They are found by address, so that their number costs little.

use crate::model::order::{Order, Position, StreamOrder};
use crate::model::work::QueuedAccess;
use rangemap::RangeMap;
use std::ops::Range;
use std::rc::Rc;

/// The most ranges of addresses that one lane keeps.
const MAX_RANGES: usize = 4096;

#[derive(Clone)]
struct Shared(Rc<QueuedAccess>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Shared {}

/// The accesses of one kind on one stream. At any address, a later one stands for an earlier one.
struct Lane {
    by_address: RangeMap<u64, Shared>,
    latest: Shared,
    /// The latest access that has been forgotten for lack of room.
    forgotten: Option<Position>,
}

#[derive(Default)]
pub struct OlderAccesses(Vec<Lane>);

/// The addresses that an access is known to use. For a kernel, that is only the address that it is given.
fn span(access: &QueuedAccess) -> Range<u64> {
    let Range { start, end } = access.region().map_or(access.address..0, |region| region.start..region.end);
    start.min(u64::MAX - 1)..end.max(start.saturating_add(1))
}

impl OlderAccesses {
    pub fn add(&mut self, access: QueuedAccess) {
        let kind = |it: &QueuedAccess| (it.position.queue, it.writes, it.touches_address, it.fills_block, it.doubts);
        let latest = Shared(Rc::new(access));
        let at = self.0.iter().position(|lane| kind(&lane.latest.0) == kind(&latest.0)).unwrap_or_else(|| {
            self.0.push(Lane { by_address: RangeMap::new(), latest: latest.clone(), forgotten: None });
            self.0.len() - 1
        });
        let lane = &mut self.0[at];
        if lane.by_address.len() >= MAX_RANGES {
            lane.by_address.clear();
            lane.forgotten = Some(lane.latest.0.position);
        }
        lane.by_address.insert(span(&latest.0), latest.clone());
        lane.latest = latest;
    }

    /// Drops the lanes whose accesses have all finished, and returns whether any are left.
    pub fn drop_finished(&mut self, order: &StreamOrder) -> bool {
        self.0.retain(|lane| !order.is_finished(lane.latest.0.position));
        !self.0.is_empty()
    }

    /// The latest access of each lane. Whatever waits for these has waited for all the rest.
    pub fn latest(&self) -> impl Iterator<Item = &QueuedAccess> {
        self.0.iter().map(|lane| &*lane.latest.0)
    }

    /// The accesses at the addresses of `later`, on the streams that it has not waited for, unless both only read.
    pub fn meeting<'a>(
        &'a self,
        later: &'a QueuedAccess,
        order: &'a StreamOrder,
    ) -> impl Iterator<Item = &'a QueuedAccess> {
        let unordered = |lane: &&Lane| order.between(lane.latest.0.position, Some(later.position)) != Order::Before;
        let found = self.rivals(later).filter(unordered).flat_map(|lane| lane.by_address.overlapping(span(later)));
        found.map(|(_, access)| &*access.0)
    }

    /// Whether `later` may race with an access that has been forgotten.
    pub fn may_miss_race(&self, later: &QueuedAccess, order: &StreamOrder) -> bool {
        let mut forgotten = self.rivals(later).filter_map(|lane| lane.forgotten);
        forgotten.any(|position| order.between(position, Some(later.position)) == Order::Unordered)
    }

    fn rivals<'a>(&'a self, later: &'a QueuedAccess) -> impl Iterator<Item = &'a Lane> {
        self.0.iter().filter(|Lane { latest: Shared(earlier), .. }| {
            earlier.position.queue != later.position.queue && (earlier.writes || later.writes)
        })
    }
}
