//! The file of a live run. With a size limit, it holds only the last two segments.
//!
//! The current segment also goes into a second file. When the segment ends, that one takes the place of the first in a single
//! rename. So nothing is ever copied, and the trace's name leads to a trace that opens whenever this process is killed.

use super::container::{HEADER_BYTES, header};
use super::v2::VERSION;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const SUCCESSOR_EXTENSION: &str = "next";

pub struct TraceFile {
    file: CountedFile,
    rotation: Option<Rotation>,
}

struct CountedFile {
    file: File,
    bytes: u64,
}

struct Rotation {
    path: PathBuf,
    /// For both files together.
    limit: u64,
    successor: Option<CountedFile>,
}

impl CountedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

impl Rotation {
    fn successor_path(&self) -> PathBuf {
        self.path.with_added_extension(SUCCESSOR_EXTENSION)
    }

    fn has_room(&self, file: &CountedFile, bytes: usize) -> bool {
        [file].into_iter().chain(&self.successor).map(|file| file.bytes + bytes as u64).sum::<u64>() <= self.limit
    }

    fn replace(&mut self, file: &mut CountedFile) -> io::Result<()> {
        if let Some(successor) = self.successor.take_if(|successor| successor.bytes > HEADER_BYTES as u64) {
            fs::rename(self.successor_path(), &self.path)?;
            *file = successor;
        }
        Ok(())
    }
}

impl Drop for Rotation {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.successor_path());
    }
}

impl TraceFile {
    /// `file` must be empty.
    pub fn new(file: File) -> Self {
        Self { file: CountedFile { file, bytes: 0 }, rotation: None }
    }

    /// `path` leads to `file`.
    pub fn with_limit(file: File, path: &Path, limit: u64) -> io::Result<Self> {
        let rotation = Rotation { path: path.canonicalize()?, limit, successor: None };
        // An earlier run may have been killed.
        let _ = fs::remove_file(rotation.successor_path());
        Ok(Self { rotation: Some(rotation), ..Self::new(file) })
    }

    pub fn limit(&self) -> Option<u64> {
        self.rotation.as_ref().map(|rotation| rotation.limit)
    }

    /// Comes between two segments, and drops the one before those.
    pub fn rotate(&mut self) -> io::Result<()> {
        let Some(rotation) = &mut self.rotation else { return Ok(()) };
        rotation.replace(&mut self.file)?;
        let mut successor = CountedFile { file: File::create(rotation.successor_path())?, bytes: 0 };
        // The lock tells other collectors that the name is taken. Not every file system has locks.
        let _ = successor.file.try_lock();
        successor.write(&header(VERSION))?;
        rotation.successor = Some(successor);
        Ok(())
    }

    pub fn into_file(self) -> File {
        self.file.file
    }
}

/// Each write must be the header, or a whole chunk.
impl Write for TraceFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(rotation) = &mut self.rotation {
            if !rotation.has_room(&self.file, bytes.len()) {
                rotation.replace(&mut self.file)?;
            }
            if !rotation.has_room(&self.file, bytes.len()) {
                return Err(io::Error::other("the size of --keep is too small for this program's records"));
            }
            rotation.successor.iter_mut().try_for_each(|successor| successor.write(bytes))?;
        }
        self.file.write(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
