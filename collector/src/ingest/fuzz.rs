//! Fills a ring with records that are nearly right, as a program that scribbles on it might.

use super::Ingest;
use crate::analysis::Analysis;
use crate::event::batch::EventCache;
use crate::event::{Ending, Gap};
use crate::os::Shared;
use crate::report::{Policy, Report};
use crate::symbols;
use cutrace_wire::api::APIS;
use cutrace_wire::clock::Clock;
use cutrace_wire::record::{Header, Tag};
use cutrace_wire::ring::Writer;
use cutrace_wire::shared::{Control, ThreadRing};
use proptest::prelude::*;

/// Small numbers are ids and statuses, and the third kind starts a part.
fn word() -> impl Strategy<Value = u64> {
    let part = (1..10u64, 0..3u64, 0..4u64).prop_map(|(kind, index, words)| kind | index << 8 | words << 35);
    prop_oneof![6 => 0..3u64, 2 => prop::sample::select(vec![700, 4096, 1 << 40, u64::MAX]), 2 => part, 1 => any::<u64>()]
}

/// A whole call, or one record of any kind.
fn records() -> impl Strategy<Value = Vec<Vec<u64>>> {
    // The tags go from 0 to this one, so they have every kind of record and an unknown one at either end.
    let unknown_tag = (1..).find(|tag| Header::unpack(*tag).is_none()).unwrap();
    (0..APIS.len(), 0..3u8, 0..2 * unknown_tag, prop::collection::vec(word(), 80), 0..8usize).prop_map(
        move |(at, depth, tag, words, more)| {
            let api = &APIS[at];
            let record = |tag: u64, body: &[u64]| {
                let header = Header { tag: Tag::Enter, depth, api: api.id, words: 2 + body.len() as u32 };
                [&[header.pack() & !0xff | tag, 0], body].concat()
            };
            let exit = 1 + api.fields.len() - api.inputs + more.saturating_sub(4);
            match tag {
                _ if tag <= unknown_tag => vec![record(tag, &words[..more])],
                _ => vec![
                    record(Tag::Enter as u64, &words[..2 + api.inputs]),
                    record(Tag::Exit as u64, &words[80 - exit..]),
                ],
            }
        },
    )
}

proptest! {
    #[test]
    fn any_records_are_decoded_or_reported_as_lost(all in prop::collection::vec(records(), 1..100)) {
        let ((sink, batches), (requests, _symbolizer)) = (crossbeam_channel::unbounded(), symbols::queue());
        let mut ingest = Ingest::new(Clock::Monotonic, sink, requests);
        let process = ingest.add_process(1, "app".into(), Shared::<Control>::create().unwrap().0.into(), None);
        let (thread_ring, mut writer) = (Shared::<ThreadRing>::create().unwrap().0, Writer::default());
        ingest.add_thread(process, thread_ring);
        for record in all.iter().flatten() {
            prop_assert!(writer.try_push(ingest.threads[0].thread_ring.ring(), record, [].into_iter()));
            ingest.begin_round();
            ingest.finish_round(&[]);
        }
        ingest.finish_round(&[(process, Ending::Exited(0))]);

        let (mut analysis, mut cache) = (Analysis::new(Default::default()), EventCache::<()>::default());
        for mut batch in batches.try_iter() {
            cache.unpack(&mut batch, |time, event, _| analysis.apply(time, event));
        }
        let results = analysis.finish();
        let is_lost = results.totals.gaps.contains(&(process, Gap::Overwritten));
        prop_assert_eq!(is_lost, results.totals.dropped > 0);
        prop_assert_eq!(is_lost, Report::new(&[results], &Policy::default()).render().contains("overwrote the memory"));
    }
}
