//! Everything in the collector that is particular to Windows.

pub mod files;
pub mod job;
pub mod launch;
pub mod library;
pub mod listener;
pub mod pipes;
pub mod processes;
pub mod signals;
pub mod status_socket;
pub mod watch;

pub use cutrace_wire::os::Shared;
use std::fs::File;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use windows_sys::Win32::System::Threading::QueryFullProcessImageNameW;

/// Whether an open file can be replaced by a rename, as `--keep` does.
pub const REPLACES_OPEN_FILES: bool = false;

pub const NULL_DEVICE: &str = "NUL";

/// Windows needs no helper process.
pub fn serve_if_helper() {}

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The program that a process is running, with the slashes that a trace has on every system.
pub fn executable_of(pid: u32) -> PathBuf {
    let mut units = vec![0; 1 << 15];
    let mut length = units.len() as u32;
    let found = watch::open(pid).is_ok_and(|process| {
        // SAFETY: `units` has that length.
        unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, units.as_mut_ptr(), &mut length) != 0 }
    });
    if found { portable_path(&String::from_utf16_lossy(&units[..length as usize])).into() } else { "unknown".into() }
}

pub fn file_size_limit() -> Option<u64> {
    None
}

/// Whether `path` still leads to `file`, as far as their sizes tell.
pub fn is_same_file(file: &File, path: &Path) -> bool {
    match file.metadata() {
        Ok(open) if open.is_file() => path.metadata().is_ok_and(|named| named.len() == open.len()),
        _ => true,
    }
}

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

/// A path as a trace holds it: with forward slashes, which Windows takes too.
pub fn portable_path(path: &str) -> String {
    path.replace('\\', "/")
}
