//! Fixes the bytes of every kind of record. Each line of a golden file is a decompressed chunk with one sample in it.

use super::helpers::{ONE_SEGMENT, SEGMENT_FOR_EACH_CHUNK, pack, read, unpack, write};
use super::samples;
use crate::event::{Event, Rendezvous};
use crate::trace::v2::framing::take_record;
use crate::trace::v2::records::{DETAIL_TAGS, EVENT_TAGS, write_detail, write_event};
use std::collections::BTreeSet;

/// Made by the types and the writer of cutrace 0.1. It must never change.
const VERSION_1: &str = include_str!("golden/version-1.txt");

fn chunks(golden: &str) -> Vec<Vec<u8>> {
    let byte = |digits| u8::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
    golden.lines().map(|line| line.trim().as_bytes().chunks(2).map(byte).collect()).collect()
}

pub fn hex(file: &[u8]) -> String {
    let line = |chunk: &Vec<u8>| chunk.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n";
    unpack(file).iter().map(line).collect()
}

pub fn version_1_file() -> Vec<u8> {
    pack(1, &chunks(VERSION_1))
}

#[test]
fn version_1_reads_as_it_was_written() {
    assert_eq!(read(&version_1_file()), (samples::version_1(), None));
}

#[test]
fn version_2_is_written_and_read_as_its_golden_bytes_say() {
    let file = write(&samples::version_2(), 1, ONE_SEGMENT);
    expect_test::expect_file!["golden/version-2.txt"].assert_eq(&hex(&file));
    assert_eq!(read(&file), (samples::version_2(), None));
}

#[test]
fn version_2_as_cutrace_0_1_wrote_it_opens_whole_with_its_findings_migrated() {
    let (events, incomplete) = read(&pack(2, &chunks(include_str!("golden/version-2-of-0.1.txt"))));
    let (findings, others): (Vec<_>, Vec<_>) =
        events.into_iter().map(|(_, event)| event).partition(|event| matches!(event, Event::Finding(_)));
    let samples = Vec::from_iter(samples::version_2().into_iter().map(|(_, event)| event));
    assert!(incomplete.is_none() && others.len() > 100 && others.iter().all(|event| samples.contains(event)));
    let [_, Event::Finding(hang), _] = &findings[..] else { panic!("{findings:?}") };
    let words = |at: usize| String::from_iter(hang.notes[at].clauses.iter().map(|clause| clause.words.as_str()));
    assert_eq!(
        [hang.message.to_string(), hang.related[0].label.to_string(), words(0), words(1)],
        ["message", "related", "ba", "note"]
    );
    assert_eq!((hang.id, hang.cause, hang.count, &hang.ranks[..]), (1, Some(0), 7, &[8][..]));
    assert_eq!(hang.details.meeting().unwrap().rendezvous, Rendezvous::Collective(3));
    assert!(hang.details.dump().is_some());
}

#[test]
fn a_later_segment_has_golden_bytes_too() {
    let samples = samples::version_2();
    let first_call = samples.iter().position(|(_, event)| matches!(event, Event::Enter(_))).unwrap();
    let file = write(&samples[..=first_call], first_call, SEGMENT_FOR_EACH_CHUNK);
    expect_test::expect_file!["golden/version-2-segment.txt"].assert_eq(&hex(&pack(2, &unpack(&file)[1..])));
}

#[test]
fn every_tag_has_a_sample() {
    let tag_of = |record: Vec<u8>| take_record(&mut &record[..]).unwrap().0;
    let (mut event_tags, mut detail_tags) = (BTreeSet::new(), BTreeSet::new());
    for (_, event) in samples::version_2() {
        let mut record = Vec::new();
        write_event(&event, &mut Vec::new(), &mut record);
        event_tags.insert(tag_of(record));
        let Event::Exit(exit) = event else { continue };
        for detail in exit.details {
            let mut record = Vec::new();
            write_detail(&detail, &mut Vec::new(), &mut record);
            detail_tags.insert(tag_of(record));
        }
    }
    assert_eq!(Vec::from_iter(event_tags), EVENT_TAGS);
    assert_eq!(Vec::from_iter(detail_tags), DETAIL_TAGS);
}
