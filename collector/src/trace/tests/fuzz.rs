//! Damages real traces of both versions behind their checksums, and runs every command's code on them.

use super::helpers::{SEGMENT_FOR_EACH_CHUNK, pack, read, recorded_traces, unpack, version_of, write};
use crate::analysis::{Analysis, analyze_file};
use crate::event::Detail;
use crate::model::script::Script;
use crate::report::stats::{Stats, WHOLE_RUN};
use crate::report::{Policy, Report, diff, dump, timeline};
use cutrace_wire::api::APIS;
use proptest::prelude::*;
use proptest::sample::Index;
use std::{fs, io};

type Changes = Vec<(Index, u8)>;

fn changes() -> impl Strategy<Value = Changes> {
    prop::collection::vec(any::<(Index, u8)>(), 1..6)
}

/// A small trace of this version.
fn recording(version: u32, which: Index) -> Vec<u8> {
    let folders = if version == 1 { &["released/version-1"][..] } else { &["rules", "faults", "released/version-2"] };
    let mut paths = Vec::from_iter(folders.iter().flat_map(|folder| recorded_traces(folder)));
    paths.retain(|path| path.metadata().unwrap().len() < 16 << 10);
    fs::read(which.get(&paths)).unwrap()
}

fn damaged(file: &[u8], changes: &Changes) -> Vec<u8> {
    let mut chunks = unpack(file);
    let mut bytes: Vec<&mut u8> = chunks.iter_mut().flatten().collect();
    // The highest bit says where a number ends. Most changes leave it, or nothing behind the reader would be reached.
    for (at, bits) in changes {
        **at.get_mut(&mut bytes) ^= if *bits < 250 { bits & 0x7f } else { *bits };
    }
    pack(version_of(file), &chunks)
}

fn run_every_command(trace: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, trace).unwrap();
    let results = analyze_file(file.path(), Default::default()).unwrap();
    let (run, policy) = ((file.path(), &results), Policy { with_notes: true, ..Policy::default() });
    let report = Report::new(std::slice::from_ref(&results), &policy);
    // A run with nothing to say has only its last line.
    assert!((report.render() + &report.last_line()).contains(" call"));
    dump::write(run.0, &results.catalog, &dump::Filter::default(), true, &mut io::sink()).unwrap();
    for window in [WHOLE_RUN, results.totals.duration / 3..results.totals.duration / 2 + 1] {
        assert!(!Stats::gather(&[run], window).unwrap().render(10).is_empty());
    }
    let both = [(); 2].map(|()| analyze_file(run.0, Default::default()).unwrap());
    assert!(!diff::TimeComparison::new([run.0; 2], &both).unwrap().differs);
    assert!(!diff::compare([run.0; 2], both, &policy).unwrap().render().is_empty());
    let mut json = Vec::new();
    for (format, out) in [(timeline::Format::Json, &mut json), (timeline::Format::Perfetto, &mut Vec::new())] {
        timeline::write(&[run], &timeline::Options { format, limit: None, window: 0..u64::MAX, policy: &policy }, out)
            .unwrap();
    }
    assert!(serde_json::from_slice::<serde_json::Value>(&json).is_ok());
}

proptest! {
    #[test]
    fn a_damaged_version_1_trace_is_read_as_far_as_it_goes(which: Index, changes in changes()) {
        run_every_command(&damaged(&recording(1, which), &changes));
    }

    #[test]
    fn a_damaged_version_2_trace_is_read_as_far_as_it_goes(which: Index, changes in changes()) {
        run_every_command(&damaged(&recording(2, which), &changes));
    }

    #[test]
    fn damaged_later_segments_are_read_as_far_as_they_go(which: Index, first: Index, changes in changes()) {
        let chunks = unpack(&write(&read(&recording(2, which)).0, 30, SEGMENT_FOR_EACH_CHUNK));
        run_every_command(&damaged(&pack(2, &chunks[first.index(chunks.len())..]), &changes));
    }

    /// Files are not trusted, so the model has to survive calls that no driver would allow.
    #[test]
    fn any_calls_with_any_values_are_counted_without_a_panic(calls in prop::collection::vec(
        (0..APIS.len(), prop::collection::vec(prop::sample::select(vec![0, 1, 2, 4, 64, 4096, u64::MAX - 1, u64::MAX]), 64), 0..8u32),
        0..300,
    )) {
        let mut script = Script::new();
        for (at, values, status) in &calls {
            let fields = APIS[*at].fields.iter().zip(values);
            let fields: Vec<_> = fields.map(|(field, value)| (field.name, *value)).collect();
            let details = vec![Detail::List(0, values[..8].to_vec())];
            script.enter(APIS[*at].symbol, &fields).exit(status.saturating_sub(6), &fields, details);
        }
        let mut analysis = Analysis::new(Default::default());
        for event in &script.events { analysis.apply(0, event); }
        prop_assert_eq!(analysis.finish().totals.calls, calls.len() as u64 + 1);
    }
}
