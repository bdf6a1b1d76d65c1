//! The traces that earlier releases recorded. They prove that their formats keep opening.

use super::helpers::{ONE_SEGMENT, read, recorded_path, recorded_traces, unpack, version_of, write};
use crate::event::Event;
use crate::trace::Writer;
use std::fs;

#[test]
fn only_the_traces_of_the_first_release_are_in_version_1() {
    for folder in
        ["released/version-1", "released/version-2", "accesses", "faults", "frameworks", "jobs", "rules", "tensors"]
    {
        let versions = Vec::from_iter(recorded_traces(folder).iter().map(|path| version_of(&fs::read(path).unwrap())));
        let expected = if folder == "released/version-1" { 1 } else { 2 };
        assert!(!versions.is_empty() && versions.iter().all(|version| *version == expected), "{folder}");
    }
}

#[test]
fn real_runs_keep_every_event_in_version_2() {
    for path in ["released/version-1", "faults"].map(recorded_traces).concat() {
        let (events, incomplete) = read(&fs::read(&path).unwrap());
        assert_eq!(incomplete, None, "{}", path.display());
        for segment_bytes in [ONE_SEGMENT, 300] {
            assert!(read(&write(&events, 20, segment_bytes)) == (events.clone(), None), "{}", path.display());
        }
    }
}

/// The number of events in each chunk of a version 1 file.
fn chunk_lengths(file: &[u8]) -> Vec<usize> {
    type Names = Vec<String>;
    type Signature = (u16, String, Names, Names, Vec<(String, Names)>);
    let length = |chunk: &Vec<u8>| postcard::from_bytes::<(Vec<Signature>, &[u8], Vec<u32>)>(chunk).unwrap().2.len();
    unpack(file).iter().map(length).collect()
}

/// With `--nocapture`, this prints the sizes.
#[test]
fn frameworks_take_no_more_room_in_version_2() {
    for path in
        ["training", "streams", "cupy", "jax"].map(|name| recorded_path(&format!("released/version-1/{name}.cutrace")))
    {
        let old = fs::read(&path).unwrap();
        let (events, mut new) = (read(&old).0, Vec::new());
        let (mut writer, mut rest) = (Writer::new(&mut new).unwrap(), events.iter());
        for length in chunk_lengths(&old) {
            for (time, event) in rest.by_ref().take(length) {
                writer.push(*time, event).unwrap();
            }
            writer.flush().unwrap();
        }
        let calls = events.iter().filter(|(_, event)| matches!(event, Event::Enter(call) if call.depth == 0)).count();
        println!("{}: {calls} calls, {} bytes in version 1, {} in version 2", path.display(), old.len(), new.len());
        assert!(new.len() <= old.len(), "{} grew", path.display());
        assert!(read(&new) == (events, None), "{}", path.display());
    }
}
