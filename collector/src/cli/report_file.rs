//! The file of `--json` or `--sarif`, which two runs must not share.

use super::destination::{Destination, cannot_write};
use super::outputs::json_line;
use crate::os;
use crate::report::say;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

/// `PID-NAME`, in the same folder.
pub fn with_pid(path: &Path, pid: u32) -> PathBuf {
    let mut name = OsString::from(format!("{pid}-"));
    name.push(path.file_name().unwrap_or_default());
    path.with_file_name(name)
}

/// Whether another cutrace has reserved `file`. If not, this one has now. Not every file system has locks.
pub fn is_taken(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// Empties what an earlier run has left under `name`, so that it cannot pass for the result of this one.
/// Returns false if the file is that of a run which goes on.
pub fn clear_old(name: &Path) -> Result<bool> {
    if !name.exists() || !Destination::of(name).is_file() {
        return Ok(true);
    }
    let file = File::options().write(true).open(name).with_context(cannot_write(name))?;
    Ok(!is_taken(&file) && file.set_len(0).map(|()| true).with_context(cannot_write(name))?)
}

pub struct ReportFile {
    pub path: PathBuf,
    pid: u32,
    /// The file, which is locked and empty. A pipe or a device is for all to share, and is opened only to be written.
    held: Option<File>,
    /// The file was made only to hold the lock.
    is_new: bool,
}

impl ReportFile {
    /// Reserves and empties `path`, or a name with `pid` in it if another cutrace has reserved that one. A failure to
    /// open it is left until it is written.
    pub fn reserve(path: &Path, pid: u32) -> Self {
        let mut own = Self { path: path.into(), pid, held: None, is_new: false };
        own.lock();
        own
    }

    fn lock(&mut self) {
        let wanted = self.path.clone();
        self.held = None;
        while Destination::of(&self.path).is_file()
            && let is_new = self.path.symlink_metadata().is_err()
            && let Ok(file) = File::options().write(true).create(true).truncate(false).open(&self.path)
        {
            if !is_taken(&file) {
                let _ = file.set_len(0);
                (self.held, self.is_new) = (Some(file), is_new);
                break;
            }
            self.path = with_pid(&self.path, self.pid);
        }
        if self.path != wanted {
            say(&format!("another cutrace is using {}, so this one writes {}", wanted.display(), self.path.display()));
        }
    }

    pub fn write(&mut self, content: impl FnOnce(&mut dyn Write) -> serde_json::Result<()>) -> Result<()> {
        // The program may have removed or renamed it.
        if self.held.as_ref().is_none_or(|file| !os::is_same_file(file, &self.path)) {
            self.lock();
        }
        let written = Destination::of(&self.path).write(|out| {
            json_line(out, content)?;
            self.held.take_if(|_| !os::REPLACES_OPEN_FILES);
            Ok(())
        });
        if written.is_err() && self.is_new {
            let _ = fs::remove_file(&self.path);
        }
        written.with_context(cannot_write(&self.path))
    }
}
