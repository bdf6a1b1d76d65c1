//! Races between transfers, and frees of stream-ordered memory that is in use.

use super::AccessHistory;
use crate::model::fixtures::{allocate, site, stream, transfer};
use crate::model::objects::Objects;
use crate::model::observations::{Fact, Observations};
use crate::model::order::{Position, StreamOrder};
use crate::model::site::Seq;
use crate::model::work::{Doubt, Doubts};
use cutrace_wire::api::Side;
use std::rc::Rc;

/// The doubts of each race between transfers of one buffer on two streams. `between` runs after the first is queued.
fn races(sides: [Side; 2], between: fn(&mut StreamOrder, Position)) -> Vec<Doubts> {
    let (mut order, mut history, mut out) = (StreamOrder::default(), AccessHistory::default(), Observations::default());
    let object = allocate(&mut Objects::default(), 0x1000, 64);
    for (seq, side) in (1..).zip(sides) {
        let (work, position) = (Rc::new(transfer(&object, side)), order.enqueue(stream(seq), Seq(seq)));
        history.access(&object, work.accesses[0].queued(&work, site(seq), position), &order, &mut out);
        between(&mut order, position);
    }
    out.take().iter().filter(|seen| matches!(seen.fact, Fact::Race(_))).map(|seen| seen.doubts).collect()
}

#[test]
fn unordered_transfers_race_if_one_writes() {
    assert_eq!(races([Side::Dst, Side::Src], |_, _| {}), [Doubts::NONE]);
    assert_eq!(races([Side::Src, Side::Src], |_, _| {}), []);
}

#[test]
fn a_wait_on_the_host_prevents_a_race_and_a_callback_puts_it_in_doubt() {
    assert_eq!(races([Side::Dst; 2], StreamOrder::finish_queue), []);
    assert_eq!(races([Side::Dst; 2], StreamOrder::signal_host), [Doubts::of(&[Doubt::OrderUnknown])]);
}

#[test]
fn stream_ordered_memory_may_be_freed_only_after_its_users() {
    let (mut order, mut history, mut out) = (StreamOrder::default(), AccessHistory::default(), Observations::default());
    let object = allocate(&mut Objects::default(), 0x1000, 64);
    history.allocate(object.id, order.enqueue(stream(1), Seq(1)));
    let (work, position) = (Rc::new(transfer(&object, Side::Dst)), order.enqueue(stream(1), Seq(2)));
    history.access(&object, work.accesses[0].queued(&work, site(2), position), &order, &mut out);
    history.release(&object, site(3), Some(order.enqueue(stream(1), Seq(3))), &order, &mut out);
    assert!(out.is_empty());
    history.release(&object, site(4), Some(order.enqueue(stream(2), Seq(4))), &order, &mut out);
    assert!(matches!(&out.take()[0].fact, Fact::ReleasedWhileInUse { user, .. } if user.position == position));
}
