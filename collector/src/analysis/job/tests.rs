//! The comparison of one communicator's ranks, however far apart they are and in whatever order they arrive.

use super::communicator::{Communicator, End, Member};
use super::sequence::{Entry, RECENT};
use super::uncompared::{Tally, Uncompared};
use crate::event::{NcclOperation, ProcessId, ThreadId};
use crate::model::CallSite;
use crate::rules::{Absence, Link, Succession};
use cutrace_wire::api::{Api, Communication};
use proptest::prelude::*;

fn communicator(size: u32) -> Communicator {
    let mut communicator = Communicator::new(size);
    communicator.members.extend((0..size).map(|rank| (rank, Member::new(0, ProcessId(rank), None).into())));
    communicator
}

fn entry(rank: u32, number: u64, count: u64) -> Entry {
    let operation = NcclOperation { kind: Communication::AllGather, count, data_type: 7, reduction: None, root: None };
    let api = Api::find(b"ncclAllGather").unwrap();
    Entry { rank, operation, site: CallSite { api, stack: None, thread: ThreadId(rank), time: number, range: None } }
}

#[test]
fn an_early_difference_is_found_after_the_sequence_has_gone_to_a_file() {
    let (mut communicator, length) = (Communicator::new(2), 5 * RECENT as u64);
    for rank in 0..2 {
        communicator.members.insert(rank, Member::new(rank as usize, ProcessId(0), None).into());
        for number in 1..=length {
            communicator.follow(number, entry(rank, number, number + u64::from(rank == 1 && number >= 5000)), true);
        }
    }
    let mismatch = communicator.mismatch().unwrap();
    let sides =
        Vec::from_iter(mismatch.sides.iter().map(|side| (&side.ranks[..], side.operation.count, side.at.site.time)));
    assert_eq!((mismatch.number, sides), (5000, vec![(&[0][..], 5000, 5000), (&[1], 5001, 5000)]));
}

#[test]
fn a_live_rank_that_is_far_behind_is_still_compared() {
    let (mut communicator, length) = (communicator(2), 5 * RECENT as u64);
    (1..=length).for_each(|number| communicator.follow(number, entry(0, number, 1), false));
    communicator.follow(1, entry(1, 1, 2), false);
    assert_eq!((communicator.mismatch().unwrap().number, communicator.has_skipped), (1, false));
}

#[test]
fn a_rank_that_is_too_far_behind_is_skipped_live_and_compared_from_a_file() {
    for spills in [false, true] {
        let mut communicator = communicator(2);
        (1..=300_000).for_each(|number| communicator.follow(number, entry(0, number, 1), spills));
        communicator.follow(1, entry(1, 1, 2), spills);
        let mut tally = Tally::default();
        tally.add_communicator(&communicator, false);
        assert_eq!(communicator.mismatch().map(|mismatch| mismatch.number), spills.then_some(1));
        assert_eq!(tally.finish().get(&Uncompared::Skipped), (!spills).then_some(&true));
    }
}

#[test]
fn an_order_between_communicators_is_forgotten_only_once_every_rank_has_passed_it() {
    let (mut communicator, site) = (communicator(2), entry(0, 1, 1).site);
    let succession =
        Succession { rank: 0, run: 0, process: ProcessId(0), first: site, second: site, link: Link::Blocks };
    for (member, launched) in communicator.members.values_mut().zip([10_000, 3_000]) {
        member.launched = launched;
    }
    for number in 1..=10_000 {
        communicator.followers.add(number, (7, number), succession);
        communicator.sweep_followers(false);
    }
    let followers = &communicator.followers;
    assert_eq!((followers.len(), followers.forgotten), (7_000, 3_000));
    assert!(followers.find(3_001, (7, 3_001)).is_some() && followers.find(3_002, (7, 3_001)).is_none());
}

proptest! {
    #[test]
    fn the_order_in_which_ranks_arrive_changes_nothing(
        ranks in prop::collection::vec(prop::collection::vec(prop_oneof![9 => Just(1), 1 => 1..4u64], 3..6), 2..5),
        turns in prop::collection::vec(any::<prop::sample::Index>(), 0..30),
    ) {
        let mut communicator = communicator(ranks.len() as u32);
        let rest = (0..ranks.len()).flat_map(|rank| [rank; 6]);
        for rank in turns.iter().map(|turn| turn.index(ranks.len())).chain(rest) {
            let called = communicator.members[&(rank as u32)].called;
            match ranks[rank].get(called as usize) {
                Some(count) => communicator.follow(called + 1, entry(rank as u32, 0, *count), false),
                None => _ = communicator.end(rank as u32, End::Known(Absence::Finalized, None)),
            }
        }
        let first = (0..6).find(|at| ranks.iter().any(|calls| calls.get(*at) != ranks[0].get(*at)));
        let mismatch = communicator.mismatch();
        prop_assert_eq!(mismatch.as_ref().map(|mismatch| mismatch.number as usize - 1), first);
        prop_assert_eq!(communicator.is_settled(), first.is_none());
        if let Some((mismatch, at)) = mismatch.zip(first) {
            let sides = mismatch.sides.iter().flat_map(|side| side.ranks.iter().map(|rank| (*rank, Some(side.operation.count))));
            let mut said = Vec::from_iter(sides.chain(mismatch.absent.iter().map(|absent| (absent.rank, None))));
            said.sort();
            prop_assert_eq!(said, Vec::from_iter((0..).zip(ranks.iter().map(|calls| calls.get(at).copied()))));
        }
    }
}
