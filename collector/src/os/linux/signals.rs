//! The collector's own signals.

use libc::{SIG_DFL, SIG_IGN, SIGINT, SIGTERM, SIGXFSZ, c_int, sighandler_t, signalfd_siginfo};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::{io, mem, ptr};

static STOP_REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub(super) struct SignalSet(libc::sigset_t);

impl SignalSet {
    fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: zeroes are the empty set, and `sigaddset` refuses a number that is no signal.
        unsafe {
            let mut set = mem::zeroed();
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            Self(set)
        }
    }

    fn all_but(left_out: &[c_int]) -> Self {
        Self::of((1..=libc::SIGRTMAX()).filter(|signal| !left_out.contains(signal)))
    }

    pub fn all() -> Self {
        Self::all_but(&[])
    }

    /// The signals that this thread blocks.
    pub fn blocked() -> Self {
        let mut set = Self::of([]);
        // SAFETY: this only reads the mask.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut set.0) };
        set
    }

    /// Sets the mask of this thread, and so of the threads that it starts.
    pub fn block_only_these(&self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// The signals that the process has been sent. Every thread must block them.
pub(super) struct Inbox(OwnedFd);

impl Inbox {
    pub fn open() -> io::Result<Self> {
        // SAFETY: the set is valid, and the descriptor is new.
        unsafe {
            match libc::signalfd(-1, &SignalSet::all().0, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor))),
            }
        }
    }

    /// Takes the next signal, without waiting for one.
    pub fn take(&self) -> Option<signalfd_siginfo> {
        // SAFETY: the struct holds only integers, and the read is of its size.
        unsafe {
            let mut signal: signalfd_siginfo = mem::zeroed();
            (libc::read(self.0.as_raw_fd(), (&raw mut signal).cast(), size_of_val(&signal)) > 0).then_some(signal)
        }
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and this only reads the current one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == SIG_IGN
    }
}

/// `action` is `SIG_DFL` or `SIG_IGN`.
pub(super) fn set_action(signal: c_int, action: sighandler_t) {
    // SAFETY: neither action runs any code.
    unsafe { libc::signal(signal, action) };
}

/// Lets `signal` end or stop this process. After a stop, it returns when the process has been continued.
pub(super) fn take_default_action(signal: c_int) {
    let blocked = SignalSet::blocked();
    set_action(signal, SIG_DFL);
    // SAFETY: the signal has no handler.
    unsafe { libc::raise(signal) };
    SignalSet::all_but(&[signal]).block_only_these();
    blocked.block_only_these();
}

fn raise_flag_on(signal: c_int, flag: &Arc<AtomicBool>) {
    // A handler would turn into the default action in a child, where `nohup` wanted the signal ignored.
    if !is_ignored(signal) {
        // This fails only for signals that cannot be caught.
        let _ = signal_hook::flag::register(signal, Arc::clone(flag));
    }
}

/// Makes a write past the file-size limit fail with an error, where it would kill the process.
pub fn survive_file_size_limit() {
    raise_flag_on(SIGXFSZ, &Arc::default());
}

/// From now on, no signal that can be caught ends or stops the collector. It must come before any thread is started.
pub fn survive_all() {
    StopRequest::watch();
    SignalSet::all_but(&StopRequest::SIGNALS).block_only_these();
}

/// Ctrl-C, or what `kill` and `timeout` send.
pub struct StopRequest(&'static AtomicBool);

impl StopRequest {
    const SIGNALS: [c_int; 2] = [SIGINT, SIGTERM];

    pub fn watch() -> Self {
        for signal in Self::SIGNALS {
            raise_flag_on(signal, &STOP_REQUESTED);
        }
        Self(&STOP_REQUESTED)
    }

    /// Takes note of a signal that was read from an [`Inbox`], and so has run no handler.
    pub(super) fn note(signal: c_int) {
        STOP_REQUESTED.fetch_or(Self::SIGNALS.contains(&signal), Relaxed);
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Relaxed)
    }
}
