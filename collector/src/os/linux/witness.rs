//! A child process that tells cutrace which signals the program has been sent too.
//!
//! Nothing in a signal says whether it was sent to one process or to many. So the witness is whatever a sender can choose
//! the program by: it is in the program's group and cgroup, it has the same parent, and its command line ends with the
//! program's. It has neither the name nor the executable of cutrace, so that `pkill cutrace` and `pidof cutrace` miss it.

use super::signals::{Inbox, SignalSet};
use super::stat::Stat;
use libc::c_int;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, getppid, kill_process, waitpid};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, mem};

pub const NAME: &str = "signal-witness";
/// How long cutrace waits for a witness that is slow, or that somebody has stopped.
const PATIENCE: Duration = Duration::from_secs(2);
const STOPPED_POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

// A request is the pid of the stopped program, or `RUNNING`. The witness sends each signal's number as a byte, and
// `UP_TO_DATE` after all those that came before a request.
const RUNNING: u32 = 0;
const UP_TO_DATE: u8 = 0;

/// The pid of the one witness, or 0.
static CURRENT: AtomicI32 = AtomicI32::new(0);

/// The witness ends when this is dropped, or when cutrace is killed.
pub struct Witness {
    pub pid: u32,
    socket: UnixStream,
    unanswered: u32,
}

/// The dynamic loader that has started this process.
fn loader() -> io::Result<&'static OsStr> {
    // SAFETY: the struct holds only pointers, and the loader's name lasts as long as the process.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(libc::getauxval(libc::AT_BASE) as _, &mut info) == 0 {
            return Err(io::Error::other("cannot find the dynamic loader"));
        }
        Ok(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
    }
}

impl Witness {
    pub fn start(program: &[OsString], is_in_our_group: bool) -> io::Result<Self> {
        let (socket, other_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        // The loader runs this very binary from standard input, and is the process's executable itself.
        let mut command = Command::new(loader()?);
        command.arg0(NAME).args(["/proc/self/fd/0", NAME]).args(program).env_remove("LD_PRELOAD");
        command.stdin(File::open("/proc/self/exe")?).stdout(OwnedFd::from(other_end)).stderr(Stdio::null());
        if !is_in_our_group {
            command.process_group(0);
        }
        let block_all = || {
            SignalSet::all().block_only_these();
            Ok(())
        };
        // SAFETY: `block_all` makes only a system call.
        let pid = unsafe { command.pre_exec(block_all) }.spawn()?.id();
        CURRENT.store(pid as i32, Relaxed);
        Ok(Self { pid, socket, unanswered: 0 })
    }

    /// The signals that the witness has been sent since the last call. It fails if the witness is gone.
    pub fn take_signals(&mut self) -> io::Result<Vec<c_int>> {
        self.request(RUNNING)?;
        let (mut signals, mut byte) = (Vec::new(), [0]);
        while self.unanswered > 0 {
            match self.socket.read_exact(&mut byte) {
                Ok(()) if byte == [UP_TO_DATE] => self.unanswered -= 1,
                Ok(()) => signals.push(byte[0].into()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(signals)
    }

    /// Until the next [`Self::take_signals`], the witness continues cutrace whenever `program` is not stopped.
    pub fn wake_us_with(&mut self, program: u32) -> io::Result<()> {
        self.request(program)
    }

    fn request(&mut self, request: u32) -> io::Result<()> {
        self.unanswered += 1;
        self.socket.write_all(&request.to_ne_bytes())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        dismiss();
    }
}

/// Ends the witness and collects it, since the first process of a container may never collect an orphan.
pub fn dismiss() {
    let is_running_child = |pid: &Pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None));
    if let Some(pid) = Pid::from_raw(CURRENT.swap(0, Relaxed)).filter(is_running_child) {
        let _ = kill_process(pid, Signal::KILL);
        let _ = waitpid(Some(pid), WaitOptions::empty());
    }
}

/// It is readable when the witness has something to tell.
impl AsFd for Witness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Does not return in a process that was started as a witness.
pub fn serve_if_asked() {
    if env::args_os().nth(1).is_some_and(|word| word == NAME) {
        std::process::exit(serve().is_err().into());
    }
}

fn serve() -> io::Result<()> {
    // SAFETY: the name is a C string that outlives the call.
    unsafe { libc::prctl(libc::PR_SET_NAME, CString::new(NAME)?.as_ptr()) };
    let mut socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (inbox, collector, mut stopped_program) = (Inbox::open()?, getppid(), RUNNING);
    loop {
        let mut sources = [PollFd::new(&socket, PollFlags::IN), PollFd::new(&inbox, PollFlags::IN)];
        let timeout = (stopped_program != RUNNING).then_some(&STOPPED_POLL_INTERVAL);
        rustix::io::retry_on_intr(|| poll(&mut sources, timeout))?;
        let is_asked = !sources[0].revents().is_empty();
        while let Some(signal) = inbox.take() {
            socket.write_all(&[signal.ssi_signo as u8])?;
        }
        if is_asked {
            let mut request = [0; size_of::<u32>()];
            socket.read_exact(&mut request)?;
            stopped_program = u32::from_ne_bytes(request);
            socket.write_all(&[UP_TO_DATE])?;
        } else if stopped_program != RUNNING
            && !Stat::of(stopped_program).is_some_and(|stat| stat.is_stopped())
            && let Some(collector) = collector
        {
            kill_process(collector, Signal::CONT)?;
        }
    }
}
