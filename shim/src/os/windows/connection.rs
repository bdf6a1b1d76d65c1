//! How a process reaches its collector.

use super::thread::pause;
use cutrace_wire::SESSION_VARIABLE;
use cutrace_wire::clock::Clock;
use cutrace_wire::os::rendezvous::{Rendezvous, Request};
use cutrace_wire::os::{Shared, check, own};
use cutrace_wire::shared::{Control, Shareable, ThreadRing};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};
use std::{io, ptr};
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

pub struct Connection {
    rendezvous: Shared<Rendezvous>,
    collector: OwnedHandle,
}

/// The name is kept from start-up, since the program may change its environment later.
static RENDEZVOUS_NAME: OnceLock<String> = OnceLock::new();

pub fn session_name() -> Option<&'static str> {
    RENDEZVOUS_NAME.get().map(String::as_str)
}

/// Tells the launcher that the library runs. False outside a session.
pub fn report_start() -> bool {
    let Ok(name) = std::env::var(SESSION_VARIABLE) else { return false };
    let Ok(rendezvous) = Rendezvous::find(RENDEZVOUS_NAME.get_or_init(|| name)) else { return false };
    rendezvous.started.fetch_add(1, Release);
    true
}

fn wait_until(deadline: Instant, mut done: impl FnMut() -> bool) -> bool {
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        pause();
    }
    true
}

impl Connection {
    /// Waits at most `patience` for the collector to admit the process.
    pub fn open(
        control: &Control,
        section: &OwnedHandle,
        _parent: Option<&Self>,
        patience: Duration,
    ) -> io::Result<Option<Self>> {
        let rendezvous = RENDEZVOUS_NAME
            .get()
            .and_then(|name| Rendezvous::find(name).ok())
            .filter(|rendezvous| !rendezvous.closed.is_raised());
        let rendezvous = rendezvous.ok_or_else(|| io::Error::other("its `cutrace run` has ended"))?;
        // SAFETY: the handle is new.
        let collector = unsafe { own(OpenProcess(PROCESS_DUP_HANDLE, 0, rendezvous.collector_pid.load(Relaxed))) }?;
        let connection = Self { rendezvous, collector };
        let deadline = Instant::now() + patience;
        connection.announce::<Control>(section, |done| wait_until(deadline, done))?;
        // A collector that is slow finds the request later.
        wait_until(deadline, || control.admitted.is_raised());
        Ok(Some(connection))
    }

    pub fn clock(&self) -> Clock {
        Clock::of_session(RENDEZVOUS_NAME.get().map_or(&[], String::as_bytes))
    }

    /// Only `cutrace run` starts a collector here.
    pub fn owns_collector(&self) -> bool {
        false
    }

    /// While the collector's queue is full, it is up to `wait` how long to keep trying.
    pub fn announce_ring(
        &self,
        section: &OwnedHandle,
        wait: impl FnOnce(&mut dyn FnMut() -> bool) -> bool,
    ) -> io::Result<()> {
        self.announce::<ThreadRing>(section, wait)
    }

    /// The collector gets a handle of its own, so the section outlives this process.
    fn announce<T: Shareable>(
        &self,
        section: &OwnedHandle,
        wait: impl FnOnce(&mut dyn FnMut() -> bool) -> bool,
    ) -> io::Result<()> {
        let (section, collector, mut handle) =
            (section.as_raw_handle(), self.collector.as_raw_handle(), ptr::null_mut());
        // SAFETY: all the handles are open.
        check(unsafe {
            DuplicateHandle(GetCurrentProcess(), section, collector, &mut handle, 0, 0, DUPLICATE_SAME_ACCESS)
        })?;
        let request = Request { pid: std::process::id(), handshake: T::HANDSHAKE, handle: handle as usize };
        if wait(&mut || self.rendezvous.post(request)) { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
    }
}
