//! Files that are cut, damaged or hostile.

use super::golden::version_1_file;
use super::helpers::{ONE_SEGMENT, SEGMENT_FOR_EACH_CHUNK, pack, read, unpack, write};
use super::samples;
use crate::event::{Event, Module, Variable};
use crate::trace::Reader;
use crate::trace::container::HEADER_BYTES;
use crate::trace::v2::framing::write_record;
use crate::trace::v2::records::{SEGMENT_TAG, write_event};
use cutrace_wire::message::{Action, Annotation, Message};
use std::ops::ControlFlow;

const CUT: &str = "it ends before the run did";
const DAMAGED: &str = "it is damaged";

#[test]
fn a_file_that_is_cut_or_damaged_at_any_byte_gives_its_whole_chunks_and_says_so() {
    let files =
        [(samples::version_1(), version_1_file()), (samples::version_2(), write(&samples::version_2(), 25, 600))];
    for (events, file) in files {
        for at in HEADER_BYTES..file.len() {
            let (found, incomplete) = read(&file[..at]);
            assert!(events.starts_with(&found) && found.len() < events.len());
            assert_eq!(incomplete.unwrap(), CUT);

            let mut damaged = file.clone();
            damaged[at] ^= 0x55;
            let (found, incomplete) = read(&damaged);
            assert!(events.starts_with(&found));
            assert_eq!(incomplete.is_none(), found == events);
            assert!(incomplete.is_none_or(|why| why == CUT || why == DAMAGED));
        }
    }
}

#[test]
fn only_the_chunk_that_is_cut_is_lost() {
    let events = samples::version_2();
    let file = write(&events, 5, ONE_SEGMENT);
    assert_eq!(read(&file[..file.len() - 1]).0.len(), (events.len() - 1) / 5 * 5);
}

#[test]
fn a_missing_segment_or_start_of_one_is_damage() {
    let events = samples::version_2();
    let mut chunks = unpack(&write(&events, 5, SEGMENT_FOR_EACH_CHUNK));
    chunks.remove(1);
    assert_eq!(read(&pack(2, &chunks)), (events[..5].into(), Some("it is damaged, or from a newer cutrace".into())));
    let chunks = unpack(&write(&events, 5, ONE_SEGMENT));
    assert_eq!(read(&pack(2, &chunks[1..])), (Vec::new(), Some(DAMAGED.into())));
}

const REPEATS: usize = 100_000;

fn megabyte_of_text() -> String {
    "x".repeat(1 << 20)
}

/// A version 2 file that has the record of `event` once, and names it many times.
fn repeating(event: &Event) -> Vec<u8> {
    let mut records = Vec::new();
    write_record(SEGMENT_TAG, &(), &mut records);
    write_event(event, &mut Vec::new(), &mut records);
    let (order, delays) = ([vec![0u32; 2], vec![2; REPEATS]].concat(), vec![0i64; REPEATS + 2]);
    pack(2, &[postcard::to_stdvec(&(records, order, delays)).unwrap()])
}

#[track_caller]
fn assert_stops_at_about_256_events(file: &[u8]) {
    let mut events = 0;
    let incomplete = Reader::new(file).unwrap().for_each(|_, _| {
        events += 1;
        ControlFlow::Continue(())
    });
    assert!((255..=256).contains(&events), "{events} events");
    assert_eq!(incomplete.as_deref(), Some(DAMAGED));
}

#[test]
fn a_small_file_cannot_fill_the_catalog_by_repeating_a_definition() {
    let module_variant = 3u32;
    let distinct = postcard::to_stdvec(&(module_variant, megabyte_of_text())).unwrap();
    let no_signatures: [u8; 0] = [];
    let old = postcard::to_stdvec(&(&no_signatures[..], distinct, vec![0u32; REPEATS], vec![0i64; REPEATS])).unwrap();
    assert_stops_at_about_256_events(&pack(1, &[old]));
    assert_stops_at_about_256_events(&repeating(&Event::Module(Module { path: megabyte_of_text() })));
}

#[test]
fn a_small_file_cannot_fill_the_memory_with_names_or_the_text_of_findings() {
    let sample = samples::version_2().into_iter().find(|(_, event)| matches!(event, Event::Finding(_)));
    let Some((_, Event::Finding(mut finding))) = sample else { panic!("no sample is a finding") };
    finding.message = megabyte_of_text().into();
    let stream_name =
        Annotation { tid: 1, time: 0, action: Action::NameStream(1), domain: String::new(), text: megabyte_of_text() };
    for event in [
        Event::Finding(finding),
        Event::Variable(samples::PROCESS, Variable { file: 1, address: 2, size: 3, name: megabyte_of_text() }),
        Event::Message(samples::THREAD, Message::Annotation(stream_name)),
        Event::Message(samples::THREAD, Message::NewerFunctionObtained(megabyte_of_text())),
        Event::Message(samples::THREAD, Message::NewerFunctionCalled(megabyte_of_text())),
    ] {
        assert_stops_at_about_256_events(&repeating(&event));
    }
}
