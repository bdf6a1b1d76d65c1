//! This process's session with a collector, made at its first CUDA call.

use super::settings;
use crate::os::collector::{COLLECTOR_TIMEOUT, untraced_message};
use crate::os::connection::Connection;
use crate::os::fork_state::WipedOnFork;
use crate::os::interruptions::DeferredSignals;
use crate::os::thread::pause;
use crate::os::{self, Shared, fork};
use cutrace_wire::FINGERPRINT;
use cutrace_wire::clock::Clock;
use cutrace_wire::settings::Settings;
use cutrace_wire::shared::{Control, HookFailure, ThreadRing};
use std::io::{self, ErrorKind, Write};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

/// A collector that is alive but takes nothing for this long is stuck, on a disk perhaps.
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A pause that takes longer means that this process was suspended, and probably its collector with it.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Session {
    pub clock: Clock,
    pub settings: Settings,
    pub rank: Option<u32>,
    pub control: &'static Control,
    pub connection: Connection,
    pub token: u64,
    /// The heartbeat at which the collector was found to be silent. No thread waits for it again until that changes.
    silent_at: AtomicU64,
    /// The last thread could not announce its ring, so the next one tries without waiting.
    lost_last_ring: AtomicBool,
    fork_state: &'static WipedOnFork,
}

/// Answers [`Session::is_current`] without touching the session's own memory.
pub struct ForkDetector(&'static AtomicPtr<()>);

impl ForkDetector {
    #[inline(always)]
    pub fn is_process_of(&self, session: &Session) -> bool {
        ptr::addr_eq(self.0.load(Relaxed), session)
    }
}

// The values of `WipedOnFork::attach`.
const UNTRIED: u32 = 0;
const TRYING: u32 = 1;
const TRIED: u32 = 2;

/// The session of this process or, until it attaches, of the one that it was forked from.
static LATEST: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
static DRIVER_INITIALIZED: AtomicBool = AtomicBool::new(false);
static LOST_BEFORE_SESSION: AtomicU64 = AtomicU64::new(0);
static HOOK_FAILURES: AtomicU32 = AtomicU32::new(0);
/// There has been a session, and it does not want queries that succeed.
pub static SKIPS_QUERIES: AtomicBool = AtomicBool::new(false);

fn load<T>(pointer: &AtomicPtr<T>) -> Option<&'static Session> {
    // SAFETY: each such pointer in this file is null or points to a session, which is never freed.
    unsafe { pointer.load(Acquire).cast::<Session>().as_ref() }
}

pub fn existing() -> Option<&'static Session> {
    load(&fork::existing_state()?.session)
}

/// This process's session, made if need be. A failure is reported once, and the program runs on untraced.
pub fn attach() -> Option<&'static Session> {
    let state = fork::state()?;
    // If a handler jumped out of the attempt, every other thread would wait for its end.
    let _signals = (state.attach.load(Acquire) == UNTRIED).then(DeferredSignals::begin);
    if state.attach.compare_exchange(UNTRIED, TRYING, AcqRel, Acquire).is_ok() {
        match std::panic::catch_unwind(|| Session::open(state)).unwrap_or_else(|_| Err(ErrorKind::Other.into())) {
            Ok(None) => {}
            Ok(Some(session)) => {
                let session = Box::into_raw(Box::new(session));
                LATEST.store(session, Release);
                state.session.store(session.cast(), Release);
            }
            Err(error) => {
                tell_parent_of_absence();
                let _ = io::stderr().write_all(untraced_message(error).as_bytes());
            }
        }
        state.attach.store(TRIED, Release);
    }
    while state.attach.load(Acquire) == TRYING {
        pause();
    }
    existing()
}

/// A forked child that cannot reach its parent's collector still has the memory that the two share.
fn tell_parent_of_absence() {
    if let Some(parent) = load(&LATEST) {
        parent.note_hook_failure(HookFailure::ChildNotTraced);
    }
}

/// In a forked child, the session of the process that had started the driver before the fork.
#[cfg(target_os = "linux")]
pub fn of_parent_with_driver() -> Option<&'static Session> {
    load(&LATEST).filter(|latest| !latest.is_current() && DRIVER_INITIALIZED.load(Relaxed))
}

/// The settings of a process that its collector has not admitted in time.
fn settings_without_answer(connection: &Connection, parent: Option<&Session>) -> Option<Settings> {
    if connection.owns_collector() {
        return Some(Settings::of_own_collector());
    }
    parent.map(|parent| parent.settings).or_else(settings::at_load)
}

pub fn note_driver_initialized() {
    DRIVER_INITIALIZED.store(true, Relaxed);
}

/// Counts a record that was never made. A process without a session keeps the count for when it has one.
pub fn count_lost_record() {
    match existing() {
        Some(session) => session.count_lost_record(),
        None => _ = LOST_BEFORE_SESSION.fetch_add(1, Relaxed),
    }
}

pub fn note_hook_failure(failure: HookFailure) {
    HOOK_FAILURES.fetch_or(failure as u32, Relaxed);
    if let Some(session) = existing() {
        session.note_hook_failure(failure);
    }
}

impl Session {
    fn open(fork_state: &'static WipedOnFork) -> io::Result<Option<Self>> {
        let (control, file) = Shared::<Control>::create()?;
        let (parent, token) = (load(&LATEST), cutrace_wire::random_token()?);
        control.fingerprint.store(FINGERPRINT, Relaxed);
        control.token.store(token, Relaxed);
        control.parent_token.store(parent.map_or(0, |parent| parent.token), Relaxed);
        control.hook_failures.store(HOOK_FAILURES.load(Relaxed), Relaxed);
        control.dropped.store(LOST_BEFORE_SESSION.swap(0, Relaxed), Relaxed);
        if DRIVER_INITIALIZED.load(Relaxed) {
            control.inherited_driver.raise();
        }

        let patience = if parent.is_some_and(Self::is_collector_silent) { Duration::ZERO } else { COLLECTOR_TIMEOUT };
        let Some(connection) = Connection::open(&control, &file, parent.map(|parent| &parent.connection), patience)?
        else {
            return Ok(None);
        };
        if connection.owns_collector() {
            tell_parent_of_absence();
        }
        let control: &Control = Box::leak(Box::new(control));
        let is_admitted = control.admitted.is_raised();
        let known =
            if is_admitted { Some(control.settings.load()) } else { settings_without_answer(&connection, parent) };
        if known.is_none() {
            control.hook_failures.fetch_or(HookFailure::SettingsUnknown as u32, Relaxed);
        }
        let settings = known.unwrap_or_default();
        // The heartbeat stays 0 until the process is admitted, and that has been waited for already.
        let silent_at = AtomicU64::new(if is_admitted { u64::MAX } else { 0 });
        SKIPS_QUERIES.store(!settings.all_calls, Relaxed);
        Ok(Some(Self {
            clock: connection.clock(),
            settings,
            rank: cutrace_wire::rank::from_environment(),
            control,
            connection,
            token,
            silent_at,
            lost_last_ring: AtomicBool::new(false),
            fork_state,
        }))
    }

    pub fn fork_detector(&'static self) -> ForkDetector {
        ForkDetector(&self.fork_state.session)
    }

    /// False in a forked child.
    pub fn is_current(&self) -> bool {
        ptr::addr_eq(self.fork_state.session.load(Relaxed), self)
    }

    pub fn open_ring(&self) -> io::Result<Shared<ThreadRing>> {
        let (thread_ring, file) = Shared::<ThreadRing>::create()?;
        thread_ring.thread_id.store(os::thread::id(), Relaxed);
        thread_ring.name.store(&os::thread::name());
        let patience = if self.lost_last_ring.load(Relaxed) { Duration::ZERO } else { LONGEST_WAIT };
        let announced = self.connection.announce_ring(&file, |done| self.wait_for_collector(patience, done));
        self.lost_last_ring.store(announced.is_err(), Relaxed);
        announced.map(|()| thread_ring)
    }

    pub fn note_hook_failure(&self, failure: HookFailure) {
        self.control.hook_failures.fetch_or(failure as u32, Relaxed);
    }

    pub fn count_lost_record(&self) {
        self.control.dropped.fetch_add(1, Release);
    }

    fn is_collector_silent(&self) -> bool {
        self.silent_at.load(Relaxed) == self.control.heartbeat.load(Relaxed)
    }

    /// Waits until `done`, for as long as the collector shows life and at most `patience`.
    pub fn wait_for_collector(&self, patience: Duration, mut done: impl FnMut() -> bool) -> bool {
        let (mut waited, mut silence, mut beat) =
            (Duration::ZERO, Duration::ZERO, self.control.heartbeat.load(Relaxed));
        let mut before = None;
        while !done() {
            if waited >= patience || self.control.closed.is_raised() || self.is_collector_silent() {
                return done();
            }
            let start = before.unwrap_or_else(Instant::now);
            pause();
            let passed = before.insert(Instant::now()).duration_since(start).min(LONGEST_PAUSE);
            let latest = self.control.heartbeat.load(Relaxed);
            silence = if latest == beat { silence + passed } else { Duration::ZERO };
            (waited, beat) = (waited + passed, latest);
            if silence >= COLLECTOR_TIMEOUT {
                self.silent_at.store(beat, Relaxed);
            }
        }
        true
    }
}
