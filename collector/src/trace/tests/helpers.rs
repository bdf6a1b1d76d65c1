//! Writes and reads traces in memory, and takes them apart.

use crate::event::{Event, Time};
use crate::trace::container::{ChunkReader, ChunkWriter, HEADER_BYTES};
use crate::trace::{Reader, Writer};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub type Events = Vec<(Time, Event)>;

pub const ONE_SEGMENT: usize = usize::MAX;
pub const SEGMENT_FOR_EACH_CHUNK: usize = 1;

pub fn write(events: &[(Time, Event)], chunk_events: usize, segment_bytes: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer =
        Writer::with_limits(&mut bytes, crate::trace::Limits { segment_bytes, ..Default::default() }).unwrap();
    for chunk in events.chunks(chunk_events) {
        for (time, event) in chunk {
            writer.push(*time, event).unwrap();
        }
        writer.flush().unwrap();
    }
    bytes
}

/// Also returns why the file is not whole.
pub fn read(file: &[u8]) -> (Events, Option<String>) {
    let mut events = Vec::new();
    let incomplete = Reader::new(file).unwrap().for_each(|time, event| {
        events.push((time, event.clone()));
        ControlFlow::Continue(())
    });
    (events, incomplete)
}

pub fn version_of(file: &[u8]) -> u32 {
    ChunkReader::new(file).unwrap().version
}

/// A file's chunks, decompressed.
pub fn unpack(file: &[u8]) -> Vec<Vec<u8>> {
    assert!(file.len() > HEADER_BYTES);
    let mut reader = ChunkReader::new(file).unwrap();
    std::iter::from_fn(|| reader.read_chunk().ok()).collect()
}

pub fn pack(version: u32, chunks: &[Vec<u8>]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = ChunkWriter::new(&mut file, version).unwrap();
    for chunk in chunks {
        writer.write_chunk(std::slice::from_ref(chunk)).unwrap();
    }
    file
}

/// A version 2 chunk in which each of `records` happens once.
pub fn chunk_of(records: &[Vec<u8>]) -> Vec<u8> {
    let (order, delays) = (vec![0u32; records.len()], vec![0i64; records.len()]);
    postcard::to_stdvec(&(records.concat(), order, delays)).unwrap()
}

pub fn recorded_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/recorded").join(relative)
}

/// The traces directly in this folder of `tests/recorded`.
pub fn recorded_traces(folder: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(recorded_path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cutrace"));
    paths.sort();
    paths
}
