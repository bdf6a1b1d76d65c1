//! Damages real traces behind their checksums, and runs every command's code on them.

use super::MAX_CHUNK_BYTES;
use crate::analysis::analyze_file;
use crate::report::stats::Stats;
use crate::report::{Policy, Report, diff, dump, timeline};
use proptest::prelude::*;
use proptest::sample::Index;
use std::path::{Path, PathBuf};
use std::{fs, io};

fn traces() -> Vec<PathBuf> {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/recorded");
    let files = ["rules", "faults"].iter().flat_map(|folder| fs::read_dir(recorded.join(folder)).unwrap());
    let mut paths: Vec<_> =
        files.map(|entry| entry.unwrap().path()).chain([recorded.join("version-1.cutrace")]).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cutrace"));
    paths.sort();
    paths
}

fn damaged(file: &[u8], changes: &[(Index, u8)]) -> Vec<u8> {
    let (header, mut rest) = file.split_at(12);
    let mut chunks = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk() {
        let packed;
        (packed, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
        chunks.push(zstd::bulk::decompress(packed, MAX_CHUNK_BYTES).unwrap());
    }
    let mut bytes: Vec<&mut u8> = chunks.iter_mut().flatten().collect();
    // The highest bit says where a number ends. Most changes leave it, or nothing behind the reader would be reached.
    for (at, bits) in changes {
        **at.get_mut(&mut bytes) ^= if *bits < 250 { bits & 0x7f } else { *bits };
    }
    let packed = chunks.iter().map(|chunk| zstd::bulk::compress(chunk, 1).unwrap());
    [header.to_vec()]
        .into_iter()
        .chain(packed.flat_map(|packed| [(packed.len() as u32).to_le_bytes().into(), packed]))
        .flatten()
        .collect()
}

proptest! {
    #[test]
    fn a_damaged_trace_is_read_as_far_as_it_goes(which: Index, changes in prop::collection::vec(any::<(Index, u8)>(), 1..6)) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, damaged(&fs::read(which.get(&traces())).unwrap(), &changes)).unwrap();
        let results = analyze_file(file.path(), Default::default()).unwrap();
        let (run, policy) = ((file.path(), &results), Policy { with_notes: true, ..Policy::default() });
        prop_assert!(Report::new(std::slice::from_ref(&results), &policy).render().contains("cutrace: "));
        dump::write(run.0, &results.catalog, true, &mut io::sink()).unwrap();
        prop_assert!(!Stats::gather(&[run]).unwrap().render(10).is_empty());
        prop_assert!(!diff::compare([run, run]).unwrap().0.is_empty());
        let mut json = Vec::new();
        for (format, out) in [(timeline::Format::Json, &mut json), (timeline::Format::Perfetto, &mut Vec::new())] {
            timeline::write(&[run], &timeline::Options { format, limit: None, window: 0..u64::MAX, policy: &policy }, out).unwrap();
        }
        prop_assert!(serde_json::from_slice::<serde_json::Value>(&json).is_ok());
    }
}
