//! Everything in the collector that is particular to Linux.

mod descriptors;
pub mod files;
mod inherited;
pub mod job;
pub mod launch;
pub mod library;
pub mod listener;
pub mod pipes;
pub mod processes;
mod relay;
pub mod signals;
mod stat;
pub mod status_socket;
pub mod strays;
pub mod watch;
mod witness;

pub use cutrace_wire::os::Shared;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
pub use witness::serve_if_asked as serve_if_helper;

/// Whether an open file can be replaced by a rename, as `--keep` does.
pub const REPLACES_OPEN_FILES: bool = true;

pub const NULL_DEVICE: &str = "/dev/null";

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The program that a process is running.
pub fn executable_of(pid: u32) -> PathBuf {
    std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_else(|_| "unknown".into())
}

/// The words after the program's name.
pub fn arguments_of(pid: u32) -> Vec<OsString> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split(|byte| *byte == 0).skip(1).map(|word| OsStr::from_bytes(word).into()).collect()
}

/// The limit that `ulimit -f` sets, in bytes.
pub fn file_size_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Fsize).current
}

/// Whether `path` still leads to `file`.
pub fn is_same_file(file: &File, path: &Path) -> bool {
    let id = |metadata: Metadata| (metadata.dev(), metadata.ino());
    matches!((file.metadata().map(id), path.metadata().map(id)), (Ok(open), Ok(named)) if open == named)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// A path as a trace holds it: with forward slashes on every system.
pub fn portable_path(path: &str) -> String {
    path.into()
}
