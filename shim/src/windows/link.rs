//! How a process reaches its collector.

use super::NAP;
use crate::session::{SILENCE, Unforked};
use cutrace_wire::SESSION_VARIABLE;
use cutrace_wire::clock::Clock;
use cutrace_wire::os::lobby::{Letter, Lobby};
use cutrace_wire::os::{Shared, best_clock, check, own};
use cutrace_wire::shared::{Control, Lane, Shareable};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Instant;
use std::{io, ptr};
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

pub struct Link {
    lobby: Shared<Lobby>,
    collector: OwnedHandle,
}

/// The program may change its environment later.
static LOBBY_NAME: OnceLock<String> = OnceLock::new();

pub fn existing_unforked() -> Option<&'static Unforked> {
    static STATE: Unforked = Unforked { session: AtomicPtr::new(ptr::null_mut()), attach: AtomicU32::new(0) };
    Some(&STATE)
}

pub use existing_unforked as unforked;

/// Tells the launcher that the library runs. Fails outside a session.
pub fn report_start() -> Option<()> {
    let name = std::env::var(SESSION_VARIABLE).ok()?;
    Lobby::find(LOBBY_NAME.get_or_init(|| name)).ok()?.started.fetch_add(1, Release);
    Some(())
}

fn wait_until(mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + SILENCE;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(NAP);
    }
    true
}

impl Link {
    pub fn open(control: &Control, section: &OwnedHandle, _parent: Option<&Self>) -> io::Result<Option<(Self, Clock)>> {
        let lobby = LOBBY_NAME.get().and_then(|name| Lobby::find(name).ok()).filter(|lobby| !lobby.closed.is_raised());
        let lobby = lobby.ok_or_else(|| io::Error::other("its `cutrace run` has ended"))?;
        // SAFETY: the handle is new.
        let collector = unsafe { own(OpenProcess(PROCESS_DUP_HANDLE, 0, lobby.collector_pid.load(Relaxed))) }?;
        let link = Self { lobby, collector };
        link.announce::<Control>(section)?;
        // A collector that is slow finds the letter later.
        let clock = if wait_until(|| control.admitted.is_raised()) { control.clock() } else { best_clock() };
        Ok(Some((link, clock)))
    }

    pub fn announce_lane(&self, section: &OwnedHandle) -> io::Result<()> {
        self.announce::<Lane>(section)
    }

    /// The collector gets a handle of its own, so the section outlives this process.
    fn announce<T: Shareable>(&self, section: &OwnedHandle) -> io::Result<()> {
        let (section, collector, mut handle) =
            (section.as_raw_handle(), self.collector.as_raw_handle(), ptr::null_mut());
        // SAFETY: all the handles are open.
        check(unsafe {
            DuplicateHandle(GetCurrentProcess(), section, collector, &mut handle, 0, 0, DUPLICATE_SAME_ACCESS)
        })?;
        let letter = Letter { pid: std::process::id(), greeting: T::GREETING, handle: handle as usize };
        wait_until(|| self.lobby.post(letter)).then_some(()).ok_or(io::ErrorKind::TimedOut.into())
    }
}
