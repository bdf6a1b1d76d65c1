//! This process's tie to a collector, made at its first CUDA call.

use super::{Shared, spawn};
use crate::checks::Checks;
use cutrace_wire::FINGERPRINT;
use cutrace_wire::clock::Clock;
use cutrace_wire::linux::{SESSION_VARIABLE, best_clock, random_token, send_greeting};
use cutrace_wire::shared::{Control, Gap, Lane, Shareable};
use memmap2::MmapMut;
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use rustix::process::{Pid, geteuid, getpid};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::time::Duration;

/// A collector without a heartbeat for this long is dead or stopped.
const SILENCE: Duration = Duration::from_secs(3);
const NAP: Duration = Duration::from_micros(200);
/// The most that an exiting program waits for its report.
const LONGEST_REPORT: Duration = Duration::from_secs(120);

pub struct Session {
    pub clock: Clock,
    pub all_calls: bool,
    pub checks: Option<Checks>,
    pub rank: Option<u32>,
    control: &'static Control,
    socket_name: String,
    token: u64,
    pid: Pid,
    /// This process started the collector, so the report is due when it exits.
    owns_collector: bool,
    /// A heartbeat that has been waited out once. Nobody waits again until it changes.
    silent_at: AtomicU64,
    unforked: &'static Unforked,
}

/// What a forked child must not inherit. The kernel zeroes it in the child, even after a raw `clone`.
struct Unforked {
    session: AtomicPtr<Session>,
    attach: AtomicU32,
}

/// Answers [`Session::is_current`] without touching the session's own memory.
pub struct ForkWitness(&'static AtomicPtr<Session>);

impl ForkWitness {
    #[inline(always)]
    pub fn vouches_for(&self, session: &Session) -> bool {
        ptr::eq(self.0.load(Relaxed), session)
    }
}

const UNTRIED: u32 = 0;
const TRYING: u32 = 1;
const TRIED: u32 = 2;

static UNFORKED: AtomicPtr<Unforked> = AtomicPtr::new(ptr::null_mut());
/// The session of this process or, until it attaches, of the one that it was forked from.
static LATEST: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
static DRIVER_INITIALIZED: AtomicBool = AtomicBool::new(false);
static GAPS: AtomicU32 = AtomicU32::new(0);

fn load<T>(pointer: &AtomicPtr<T>) -> Option<&'static T> {
    // SAFETY: each such pointer in this file is null or points to something that is never freed.
    unsafe { pointer.load(Acquire).as_ref() }
}

fn unforked() -> Option<&'static Unforked> {
    extern "C" fn wipe() {
        if let Some(state) = load(&UNFORKED) {
            state.session.store(ptr::null_mut(), Release);
            state.attach.store(UNTRIED, Release);
        }
    }
    if load(&UNFORKED).is_none() {
        let page = Box::leak(Box::new(MmapMut::map_anon(size_of::<Unforked>()).ok()?));
        // SAFETY: zeroes are a valid `Unforked`, and `wipe` does the same for sandboxes that lack this advice.
        unsafe {
            libc::madvise(page.as_mut_ptr().cast(), page.len(), libc::MADV_WIPEONFORK);
            libc::pthread_atfork(None, None, Some(wipe));
        }
        let _ = UNFORKED.compare_exchange(ptr::null_mut(), page.as_mut_ptr().cast(), AcqRel, Acquire);
    }
    load(&UNFORKED)
}

/// The collector that the environment named at start-up. The program may clear its environment later.
pub fn inherited_socket_name() -> Option<&'static str> {
    static NAME: OnceLock<Option<String>> = OnceLock::new();
    NAME.get_or_init(|| std::env::var(SESSION_VARIABLE).ok()).as_deref()
}

pub fn existing() -> Option<&'static Session> {
    load(&load(&UNFORKED)?.session)
}

/// This process's session, made if need be. A failure is reported once, and the program runs on untraced.
pub fn attach() -> Option<&'static Session> {
    let state = unforked()?;
    if state.attach.compare_exchange(UNTRIED, TRYING, AcqRel, Acquire).is_ok() {
        match std::panic::catch_unwind(|| Session::open(state)).unwrap_or_else(|_| Err(ErrorKind::Other.into())) {
            Ok(None) => {}
            Ok(Some(session)) => {
                let session = Box::into_raw(Box::new(session));
                LATEST.store(session, Release);
                state.session.store(session, Release);
            }
            Err(error) => {
                _ = writeln!(io::stderr(), "cutrace: process {} is not traced: {error}", getpid().as_raw_pid())
            }
        }
        state.attach.store(TRIED, Release);
    }
    while state.attach.load(Acquire) == TRYING {
        std::thread::sleep(NAP);
    }
    existing()
}

pub fn note_driver_initialized() {
    DRIVER_INITIALIZED.store(true, Relaxed);
}

pub fn note_gap(gap: Gap) {
    GAPS.fetch_or(gap as u32, Relaxed);
    if let Some(session) = existing() {
        session.control.gaps.fetch_or(gap as u32, Relaxed);
    }
}

/// Hands the collector a shared structure. Anyone can listen on an abstract name, so the listener's user is checked.
fn greet<T: Shareable>(socket_name: &str, file: &OwnedFd) -> io::Result<UnixStream> {
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&socket, Timeout::Send, Some(SILENCE))?;
    set_socket_timeout(&socket, Timeout::Recv, Some(SILENCE))?;
    let address = SocketAddrUnix::new_abstract_name(socket_name.as_bytes())?;
    rustix::io::retry_on_intr(|| connect(&socket, &address))?;
    let listener = socket_peercred(&socket)?.uid;
    if listener != geteuid() && !listener.is_root() {
        return Err(ErrorKind::PermissionDenied.into());
    }
    send_greeting(&socket, T::GREETING, file)?;
    Ok(socket.into())
}

impl Session {
    fn open(unforked: &'static Unforked) -> io::Result<Option<Self>> {
        let (control, file) = Shared::<Control>::create()?;
        let (parent, token) = (load(&LATEST), random_token()?);
        control.fingerprint.store(FINGERPRINT, Relaxed);
        control.token.store(token, Relaxed);
        control.parent_token.store(parent.map_or(0, |parent| parent.token), Relaxed);
        control.gaps.store(GAPS.load(Relaxed), Relaxed);
        if DRIVER_INITIALIZED.load(Relaxed) {
            control.inherited_driver.raise();
        }

        // A process that has outlived its collector starts one of its own, like a process that never had one.
        let known = parent.map(|parent| parent.socket_name.as_str()).or_else(|| inherited_socket_name());
        let joined = known.and_then(|name| Some((greet::<Control>(name, &file).ok()?, name.to_owned())));
        let owns_collector = joined.is_none();
        let (mut socket, socket_name) = match joined {
            Some(joined) => joined,
            None => spawn::collector().and_then(|name| Ok((greet::<Control>(&name, &file)?, name)))?,
        };
        let clock = match socket.read_exact(&mut [0]) {
            Ok(()) if control.cycle_clock.is_raised() => Clock::Cycles,
            Ok(()) => Clock::Monotonic,
            // The collector is slow or stopped. It finds the greeting when it comes back.
            Err(error) if error.kind() == ErrorKind::WouldBlock => best_clock(),
            // The collector has said why.
            Err(_) => return Ok(None),
        };
        let control: &Control = Box::leak(Box::new(control));
        let (all_calls, silent_at) = (control.all_calls.is_raised(), AtomicU64::new(u64::MAX));
        Ok(Some(Self {
            clock,
            all_calls,
            checks: Checks::wanted_by(control),
            rank: cutrace_wire::rank::from_environment(),
            control,
            socket_name,
            token,
            pid: getpid(),
            owns_collector,
            silent_at,
            unforked,
        }))
    }

    pub fn witness(&'static self) -> ForkWitness {
        ForkWitness(&self.unforked.session)
    }

    /// False in a forked child.
    pub fn is_current(&self) -> bool {
        ptr::eq(self.unforked.session.load(Relaxed), self)
    }

    pub fn open_lane(&self) -> io::Result<Shared<Lane>> {
        let (lane, file) = Shared::<Lane>::create()?;
        lane.thread_id.store(super::thread::id(), Relaxed);
        lane.name.store(rustix::thread::name().unwrap_or_default().as_bytes());
        greet::<Lane>(&self.socket_name, &file)?;
        Ok(lane)
    }

    pub fn count_lost_record(&self) {
        self.control.dropped.fetch_add(1, Release);
    }

    /// Waits until `done`, for as long as the collector shows life and at most `patience`.
    ///
    /// Naps are counted instead of reading a clock, so that time for which both sides were suspended does not count.
    pub fn wait_for_collector(&self, patience: Duration, mut done: impl FnMut() -> bool) -> bool {
        let (mut waited, mut silence, mut beat) =
            (Duration::ZERO, Duration::ZERO, self.control.heartbeat.load(Relaxed));
        while !done() {
            if waited >= patience || self.control.closed.is_raised() || self.silent_at.load(Relaxed) == beat {
                return done();
            }
            std::thread::sleep(NAP);
            let latest = self.control.heartbeat.load(Relaxed);
            silence = if latest == beat { silence + NAP } else { Duration::ZERO };
            (waited, beat) = (waited + NAP, latest);
            if silence >= SILENCE {
                self.silent_at.store(beat, Relaxed);
            }
        }
        true
    }

    /// The process is about to be gone.
    pub fn exit(&self, code: i32) {
        // A `vfork` child shares our memory.
        if self.pid != getpid() {
            return;
        }
        self.checks.iter().for_each(Checks::before_exit);
        self.control.exit_code.store(code as u32 & 0xff, Relaxed);
        self.control.exiting.raise();
        if self.owns_collector {
            self.wait_for_collector(LONGEST_REPORT, || self.control.closed.is_raised());
        }
    }
}
