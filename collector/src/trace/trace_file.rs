//! The file of a live run. With a size limit, it holds only the last two segments.
//!
//! The current segment also goes into a second file. When the segment ends, that one takes the place of the first in a single
//! rename. So nothing is ever copied, and the trace's name leads to a trace that opens whenever this process is killed.
//!
//! A failed write leaves a hole, so nothing more goes into the first file. The next successor takes its place as soon as
//! that holds a rundown.

use super::container::{HEADER_BYTES, header};
use super::v2::VERSION;
use crate::os::files::copy_access;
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
    /// The most bytes that the trace and its successor may take together.
    limit: u64,
    successor: Option<CountedFile>,
    /// The failure since which the trace file has not been written.
    failure: Option<io::Error>,
}

impl CountedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

impl Rotation {
    fn has_room(&self, file: &CountedFile, bytes: usize) -> bool {
        [file].into_iter().chain(&self.successor).map(|file| file.bytes + bytes as u64).sum::<u64>() <= self.limit
    }

    fn replace(&mut self, file: &mut CountedFile) -> io::Result<()> {
        if let Some(successor) = self.successor.take_if(|successor| successor.bytes > HEADER_BYTES as u64) {
            // Where this fails, the successor stays private.
            let _ = file.file.metadata().and_then(|old| copy_access(&old, &successor.file));
            fs::rename(TraceFile::successor_of(&self.path), &self.path)?;
            (*file, self.failure) = (successor, None);
        }
        Ok(())
    }

    fn begin_successor(&mut self) -> io::Result<()> {
        self.drop_successor();
        let path = TraceFile::successor_of(&self.path);
        // This makes the file private from its start.
        let mut builder = tempfile::Builder::new();
        builder.prefix(path.file_name().unwrap_or_default()).rand_bytes(0).disable_cleanup(true);
        let file = builder.tempfile_in(path.with_file_name("."))?.into_file();
        // The lock tells other collectors that the name is taken. Not every file system has locks.
        let _ = file.try_lock();
        self.successor.insert(CountedFile { file, bytes: 0 }).write(&header(VERSION))
    }

    fn drop_successor(&mut self) {
        self.successor = None;
        let _ = fs::remove_file(TraceFile::successor_of(&self.path));
    }

    fn write(&mut self, file: &mut CountedFile, bytes: &[u8]) -> io::Result<()> {
        if !self.has_room(file, bytes.len()) {
            self.replace(file)?;
        }
        if !self.has_room(file, bytes.len()) {
            return Err(io::Error::other("the size of --keep is too small for this program's records"));
        }
        self.successor.iter_mut().try_for_each(|successor| successor.write(bytes))?;
        if self.failure.is_none() { file.write(bytes) } else { Ok(()) }
    }

    /// Keeps the first failure of `step`, and gives up the current segment then.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) {
        if let Err(error) = step(self) {
            self.failure.get_or_insert(error);
            self.drop_successor();
        }
    }
}

impl Drop for Rotation {
    fn drop(&mut self) {
        self.drop_successor();
    }
}

impl TraceFile {
    /// `file` must be empty.
    pub fn new(file: File) -> Self {
        Self { file: CountedFile { file, bytes: 0 }, rotation: None }
    }

    /// A trace for `--keep`, where `path` leads to `file`. Its writes never return an error: [`Self::failure`] tells of
    /// those that failed.
    pub fn with_limit(file: File, path: &Path, limit: u64) -> io::Result<Self> {
        let mut rotation = Rotation { path: path.canonicalize()?, limit, successor: None, failure: None };
        // An earlier run may have been killed.
        rotation.drop_successor();
        Ok(Self { rotation: Some(rotation), ..Self::new(file) })
    }

    pub fn successor_of(trace: &Path) -> PathBuf {
        trace.with_added_extension(SUCCESSOR_EXTENSION)
    }

    pub fn limit(&self) -> Option<u64> {
        self.rotation.as_ref().map(|rotation| rotation.limit)
    }

    /// Why the file lacks the latest chunks, if it does.
    pub fn failure(&self) -> Option<&io::Error> {
        self.rotation.as_ref()?.failure.as_ref()
    }

    /// Drops the older of the file's two segments. It must be called at the end of a segment.
    pub fn rotate(&mut self) {
        if let Some(rotation) = &mut self.rotation {
            rotation.attempt(|it| it.replace(&mut self.file).and_then(|()| it.begin_successor()));
        }
    }

    /// After a failed write, makes the current segment the whole trace. It must be called after that segment's rundown.
    pub fn resume(&mut self) {
        if let Some(rotation) = self.rotation.as_mut().filter(|rotation| rotation.failure.is_some()) {
            rotation.attempt(|it| it.replace(&mut self.file));
        }
    }

    pub fn into_file(self) -> io::Result<File> {
        self.rotation.and_then(|mut rotation| rotation.failure.take()).map_or(Ok(self.file.file), Err)
    }
}

/// Each write must be the header, or a whole chunk.
impl Write for TraceFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.rotation {
            Some(rotation) if rotation.failure.is_some() && rotation.successor.is_none() => {}
            Some(rotation) => rotation.attempt(|it| it.write(&mut self.file, bytes)),
            None => self.file.write(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
