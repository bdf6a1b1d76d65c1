//! Whether two unordered accesses to one object get in each other's way.

use crate::model::objects::Object;
use crate::model::order::Order;
use crate::model::work::{Doubt, Doubts, QueuedAccess};
use cutrace_wire::region::Region;

/// `None` if they do not conflict, and otherwise what leaves that in doubt.
pub fn conflict(earlier: &QueuedAccess, later: &QueuedAccess, object: &Object) -> Option<Doubts> {
    if !earlier.writes && !later.writes {
        return None;
    }
    let is_known = match (earlier.region(), later.region()) {
        (Some(first), Some(second)) => match first.overlaps(&second) {
            Some(false) => return None,
            overlaps => overlaps.is_some(),
        },
        _ if object.block.is_some() && meet_in_block(earlier, later) => true,
        (Some(region), None) if object.is_covered_by(&region) => earlier.writes,
        (None, Some(region)) if object.is_covered_by(&region) => later.writes,
        (None, None) if earlier.address == later.address => false,
        // They may be two halves of it, or two columns.
        _ if object.block.is_some() && (is_known_writer(earlier) || is_known_writer(later)) => false,
        _ => return None,
    };
    let doubts = earlier.doubts.union(later.doubts);
    Some(doubts.with_if(!is_known, Doubt::OverlapUnknown))
}

fn is_known_writer(access: &QueuedAccess) -> bool {
    access.writes && (access.touches_address || access.fills_block)
}

/// Whether they are given the same address in a block, and both are known to go there or the first is known to fill it.
fn meet_in_block(earlier: &QueuedAccess, later: &QueuedAccess) -> bool {
    let reaches = |access: &QueuedAccess, address| {
        access.address == address
            || access.region().is_some_and(|it| it.overlaps(&Region::linear(address, 1)) == Some(true))
    };
    (reaches(earlier, later.address) || reaches(later, earlier.address))
        && (earlier.fills_block || earlier.touches_address && later.touches_address)
}

/// Whether both are given the same data, and one may write it.
pub fn share_data(earlier: &QueuedAccess, later: &QueuedAccess, object: &Object) -> bool {
    (earlier.writes || later.writes)
        && match (earlier.region(), later.region()) {
            (Some(first), Some(second)) => first.overlaps(&second) == Some(true),
            (Some(region), None) | (None, Some(region)) if object.is_covered_by(&region) => true,
            _ => earlier.address == later.address,
        }
}

/// `None` if the two are ordered, and otherwise what leaves that in doubt.
pub fn unordered(order: Order) -> Option<Doubts> {
    (order != Order::Before).then(|| Doubts::NONE.with_if(order == Order::Unknown, Doubt::OrderUnknown))
}
