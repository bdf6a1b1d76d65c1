//! Compares each access with the unfinished ones on other streams.

use super::Activity;
use super::clock::Stamp;
use super::lanes::Order;
use super::work::Touch;
use crate::model::{Certainty, Fact, Object, Site, Step};
use std::rc::Rc;

/// The most unfinished accesses that are kept for one allocation, and the most waits on unrecorded events.
const MAX_TOUCHES: usize = 32;
const MAX_EMPTY_WAITS: usize = 64;

/// A wait that ordered nothing, because its event had not been recorded.
pub struct EmptyWait {
    event: Step,
    site: Site,
    stamp: Stamp,
    /// The record that came too late.
    record: Option<(Site, Stamp)>,
    /// The first unordered use of one pointer by the waiting stream and another, which has this lane.
    shared: Option<(usize, Rc<Object>, [Touch; 2], Certainty)>,
}

fn shares_pointer(earlier: &Touch, later: &Touch, object: &Object) -> bool {
    (earlier.writes || later.writes)
        && match (earlier.region, later.region) {
            (Some(first), Some(second)) => first.overlaps(&second) == Some(true),
            (Some(region), None) | (None, Some(region)) if object.is_covered_by(&region) => true,
            _ => earlier.address == later.address,
        }
}

/// How sure it is that two unordered accesses to `object` conflict.
pub fn conflict(earlier: &Touch, later: &Touch, object: &Object) -> Option<Certainty> {
    if !earlier.writes && !later.writes {
        return None;
    }
    let is_sure = match (earlier.region, later.region) {
        (Some(first), Some(second)) => {
            first.overlaps(&second).map_or(Some(false), |overlaps| overlaps.then_some(true))?
        }
        (Some(region), None) => object.is_covered_by(&region).then_some(earlier.writes)?,
        (None, Some(region)) => object.is_covered_by(&region).then_some(later.writes)?,
        (None, None) => (earlier.address == later.address).then_some(false)?,
    };
    Some(if is_sure && !earlier.is_staged { earlier.certainty.max(later.certainty) } else { Certainty::Possible })
}

fn weakened(certainty: Certainty, order: Order) -> Option<Certainty> {
    match order {
        Order::Before => None,
        Order::Unknown => Some(certainty.max(Certainty::Possible)),
        Order::None => Some(certainty),
    }
}

impl Activity {
    pub(super) fn touch(&mut self, object: &Rc<Object>, later: Touch) {
        let mut usage = object.usage.borrow_mut();
        self.check_allocated(object, usage.allocated, later.site, Some(later.stamp), later.certainty);
        // A later access of the same shape on the same stream stands for this one too.
        let is_repeated = |earlier: &Touch| {
            (earlier.stamp.lane, earlier.address, earlier.region, earlier.writes)
                == (later.stamp.lane, later.address, later.region, later.writes)
        };
        usage.touches.retain(|earlier| !self.lanes.is_finished(earlier.stamp) && !is_repeated(earlier));
        for earlier in usage.touches.iter().filter(|earlier| earlier.stamp.lane != later.stamp.lane) {
            let order = self.lanes.order(earlier.stamp, Some(later.stamp));
            if let Some(certainty) = weakened(earlier.certainty.max(later.certainty), order)
                && !self.empty_waits.is_empty()
                && !earlier.is_staged
                && shares_pointer(earlier, &later, object)
            {
                self.share_after_empty_wait(object, [*earlier, later], certainty);
            }
            if let Some(certainty) = conflict(earlier, &later, object).and_then(|certainty| weakened(certainty, order))
            {
                if earlier.region.or(later.region).is_some() {
                    self.verification.last_race = later.stamp.step;
                }
                self.observe(later.site, certainty, Fact::Race { object: object.clone(), earlier: *earlier, later });
            }
        }
        if usage.touches.len() == MAX_TOUCHES {
            usage.touches.remove(0);
        }
        usage.touches.push(later);
    }

    fn check_allocated(
        &mut self,
        object: &Rc<Object>,
        allocated: Option<Stamp>,
        site: Site,
        stamp: Option<Stamp>,
        certainty: Certainty,
    ) {
        if let Some(certainty) = allocated.and_then(|allocated| weakened(certainty, self.lanes.order(allocated, stamp)))
        {
            self.observe(site, certainty, Fact::UsedBeforeAllocation { object: object.clone() });
        }
    }

    /// `stamp` is that of a release on a stream. Without one, the release waits for nothing.
    pub(super) fn release(&mut self, object: &Rc<Object>, site: Site, stamp: Option<Stamp>) {
        let usage = object.usage.borrow();
        let users = usage
            .touches
            .iter()
            .filter_map(|user| Some((weakened(user.certainty, self.lanes.order(user.stamp, stamp))?, *user)));
        match users.min_by_key(|(certainty, _)| *certainty) {
            Some((certainty, user)) => {
                self.observe(site, certainty, Fact::ReleasedWhileInUse { object: object.clone(), user });
            }
            None if stamp.is_some() => self.check_allocated(object, usage.allocated, site, stamp, Certainty::Certain),
            None => {}
        }
    }

    pub(super) fn wait_in_vain(&mut self, event: &Object, site: Site, stamp: Stamp) {
        if self.empty_waits.len() == MAX_EMPTY_WAITS {
            self.empty_waits.remove(0);
        }
        self.empty_waits.push(EmptyWait { event: event.born, site, stamp, record: None, shared: None });
    }

    /// A stream that waits again once the event is recorded was only on the first lap of a loop.
    pub(super) fn wait_in_earnest(&mut self, event: &Object, stamp: Stamp) {
        self.empty_waits.retain(|wait| (wait.event, wait.stamp.lane) != (event.born, stamp.lane));
    }

    pub(super) fn record_after_empty_wait(&mut self, event: &Object, site: Site, stamp: Stamp) {
        for wait in self.empty_waits.iter_mut().filter(|wait| wait.event == event.born) {
            wait.record.get_or_insert((site, stamp));
        }
        self.settle_empty_waits();
    }

    fn share_after_empty_wait(&mut self, object: &Rc<Object>, touches: [Touch; 2], certainty: Certainty) {
        for wait in &mut self.empty_waits {
            let is_waiter = |touch: &Touch| touch.stamp.lane == wait.stamp.lane && touch.stamp.step > wait.stamp.step;
            let Some(other) = touches.iter().position(is_waiter).map(|at| touches[1 - at].stamp) else { continue };
            // Work after the record would not have been waited for anyway.
            let was_meant = wait
                .record
                .map_or(wait.shared.is_none(), |(_, record)| record.lane == other.lane && other.step < record.step);
            if was_meant {
                wait.shared = Some((other.lane, object.clone(), touches, certainty));
            }
        }
        self.settle_empty_waits();
    }

    fn settle_empty_waits(&mut self) {
        let is_proven = |wait: &mut EmptyWait| {
            wait.record.zip(wait.shared.as_ref()).is_some_and(|((_, record), (lane, ..))| record.lane == *lane)
        };
        for wait in self.empty_waits.extract_if(.., is_proven).collect::<Vec<_>>() {
            if let (Some((record, _)), Some((_, object, [earlier, later], certainty))) = (wait.record, wait.shared) {
                self.observe(wait.site, certainty, Fact::EmptyWait { record, object, earlier, later });
            }
        }
    }
}
