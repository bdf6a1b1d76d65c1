//! The section in which processes and threads announce themselves.

use crate::event::Gap;
use crate::os::handshake::Handshake;
use cutrace_wire::clock::Clock;
use cutrace_wire::os::Shared;
use cutrace_wire::os::rendezvous::{Rendezvous, Request};
use cutrace_wire::shared::{Shareable, ThreadRing};
use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

pub struct Listener {
    pub clock: Clock,
    rendezvous: Shared<Rendezvous>,
    /// The name lasts as long as this.
    _section: OwnedHandle,
}

/// The process watches its `Control` for the reply.
pub struct Reply;

impl Reply {
    pub fn send(self) {}
}

/// Maps the section that a request names, and closes its handle. A handle that cannot be mapped is left open, since the
/// number may be that of another handle of ours.
fn take<T: Shareable>(request: Request) -> Option<Shared<T>> {
    // SAFETY: it has just been mapped as a section of that size, and the process has made it for us.
    Shared::open(request.handle).ok().inspect(|_| drop(unsafe { OwnedHandle::from_raw_handle(request.handle as _) }))
}

impl Listener {
    /// Makes a new section, and returns it with the name by which processes find it.
    pub fn open() -> io::Result<(Self, String)> {
        let (rendezvous, _section, name) = Rendezvous::create()?;
        Ok((Self { clock: Clock::of_session(name.as_bytes()), rendezvous, _section }, name))
    }

    pub fn has_library_started(&self) -> bool {
        self.rendezvous.started.load(Acquire) > 0
    }

    pub fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    /// Returns the waiting handshakes, each with its pid. A process comes before its threads.
    pub fn take_handshakes(&mut self) -> Vec<(u32, Handshake<Reply>)> {
        let mut requests: Vec<_> = self.rendezvous.take_requests().collect();
        requests.sort_by_key(|request| request.handshake == ThreadRing::HANDSHAKE);
        let handshake = |request: Request| match request.handshake {
            ThreadRing::HANDSHAKE => Handshake::Thread(take(request)),
            _ => Handshake::Process(take(request).ok_or(Gap::Refused), Reply),
        };
        requests.into_iter().map(|request| (request.pid, handshake(request))).collect()
    }

    /// From now on, a process that comes late says that it is not traced.
    pub fn close(&self) {
        self.rendezvous.closed.raise();
    }
}
