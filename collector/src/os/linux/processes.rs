//! The system's other processes.

use super::stat::Stat;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use std::io;
use std::os::unix::fs::MetadataExt;

/// Whether the process belongs to this user, or `None` if there is no such process.
pub fn is_own(pid: u32) -> Option<bool> {
    std::fs::metadata(format!("/proc/{pid}")).ok().map(|folder| folder.uid() == geteuid().as_raw())
}

pub(super) fn all() -> io::Result<impl Iterator<Item = u32>> {
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

/// The pids of this user's processes, lowest first.
pub fn own() -> io::Result<Vec<u32>> {
    let mut pids: Vec<u32> = all()?.filter(|pid| is_own(*pid) == Some(true)).collect();
    pids.sort_unstable();
    Ok(pids)
}

/// Whether a signal or a debugger has stopped the process.
pub fn is_stopped(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.is_stopped())
}

pub fn parent(pid: u32) -> Option<u32> {
    Stat::of(pid).map(|stat| stat.parent())
}

pub fn kill(pid: u32) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        let _ = kill_process(pid, Signal::KILL);
    }
}
