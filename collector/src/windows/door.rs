//! The section in which processes and threads announce themselves.

use super::Shared;
use crate::server::Arrival;
use cutrace_wire::os::lobby::{Letter, Lobby};
use cutrace_wire::shared::{Lane, Shareable};
use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

pub struct Door {
    lobby: Shared<Lobby>,
    /// The name lasts as long as this.
    _section: OwnedHandle,
}

/// The process watches its `Control` for the answer.
pub struct Answer;

impl Answer {
    pub fn send(self) {}
}

/// A number that is no such section's is left alone: it may be another handle of ours.
fn take<T: Shareable>(letter: Letter) -> Option<Shared<T>> {
    // SAFETY: it has just been mapped as a section of that size, and the process has made it for us.
    Shared::open(letter.handle).ok().inspect(|_| drop(unsafe { OwnedHandle::from_raw_handle(letter.handle as _) }))
}

impl Door {
    /// Also returns its name.
    pub fn open() -> io::Result<(Self, String)> {
        Lobby::create().map(|(lobby, _section, name)| (Self { lobby, _section }, name))
    }

    pub fn has_library_started(&self) -> bool {
        self.lobby.started.load(Acquire) > 0
    }

    pub fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    /// Each with its pid. A process comes before its threads.
    pub fn arrivals(&mut self) -> Vec<(u32, Arrival)> {
        let mut letters: Vec<_> = self.lobby.take_letters().collect();
        letters.sort_by_key(|letter| letter.greeting == Lane::GREETING);
        let arrival = |letter: Letter| match letter.greeting {
            Lane::GREETING => Arrival::Thread(take(letter)),
            _ => Arrival::Process(take(letter), Answer),
        };
        letters.into_iter().map(|letter| (letter.pid, arrival(letter))).collect()
    }

    /// From now on, a process that comes late says that it is not traced.
    pub fn close(&self) {
        self.lobby.closed.raise();
    }
}
