//! Lets a process that cannot reach its run's socket, as from another network namespace, say so through the temporary folder.
//!
//! The run holds a lock on one byte of that folder. A process that outlives the run, or is on another host, finds no such
//! lock and so leaves nothing behind.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, io};

/// The same for the run and for all its processes, whatever they set `TMPDIR` to.
const FOLDER: &str = "/tmp";

pub struct Strays {
    /// A link whose target is the pid and the executable of the first stray.
    note: PathBuf,
    _locked: Option<File>,
}

fn key(session: &str) -> i64 {
    (BuildHasherDefault::<DefaultHasher>::default().hash_one(session) >> 2) as i64
}

fn note_path(session: &str) -> PathBuf {
    format!("{FOLDER}/cutrace-stray-{:x}", key(session)).into()
}

/// Returns the folder, and the kind of lock that `fcntl` has answered with.
fn lock_request(session: &str, request: i32, kind: i32) -> io::Result<(File, i32)> {
    let folder = File::open(FOLDER)?;
    let mut lock = libc::flock { l_type: kind as i16, l_whence: 0, l_start: key(session), l_len: 1, l_pid: 0 };
    // SAFETY: both requests take this struct.
    match unsafe { libc::fcntl(folder.as_raw_fd(), request, &mut lock) } {
        0 => Ok((folder, lock.l_type.into())),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Strays {
    /// A run goes on without this if it has no temporary folder.
    pub(super) fn listen(session: &str) -> Self {
        let locked = lock_request(session, libc::F_OFD_SETLK, libc::F_RDLCK);
        Self { note: note_path(session), _locked: locked.ok().map(|(folder, _)| folder) }
    }

    /// The pid and the executable of the first stray.
    pub fn take(&self) -> Option<(u32, String)> {
        let text = fs::read_link(&self.note).ok()?;
        let _ = fs::remove_file(&self.note);
        let (pid, executable) = text.to_str()?.split_once(' ')?;
        Some((pid.parse().ok()?, executable.into()))
    }
}

/// Tells the run that this process descends from, if there is one, that `pid` has had to start a collector of its own.
pub fn report(pid: u32, executable: &str) {
    let Ok(session) = env::var(cutrace_wire::SESSION_VARIABLE) else { return };
    if lock_request(&session, libc::F_OFD_GETLK, libc::F_WRLCK).is_ok_and(|(_, kind)| kind != libc::F_UNLCK) {
        let _ = symlink(format!("{pid} {executable}"), note_path(&session));
    }
}
