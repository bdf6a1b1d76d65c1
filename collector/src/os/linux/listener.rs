//! The socket on which processes and threads announce themselves.

use super::descriptors;
use crate::event::Gap;
use crate::os::handshake::Handshake;
use cutrace_wire::clock::Clock;
use cutrace_wire::os::{Escape, QUESTION, Shared, listen, receive_handshake};
use cutrace_wire::shared::{Shareable, ThreadRing};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown, sockopt::socket_peercred};
use rustix::process::geteuid;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

/// How many connections are accepted before they are answered. Each holds a descriptor until then.
const BATCH: usize = 4;
/// The Python package shortens the names in its questions to fit.
const MAX_QUESTION_BYTES: usize = 16 << 10;
/// An asker that has been stopped holds up the checks for this long.
const LONGEST_ANSWER: Duration = Duration::from_secs(5);

pub struct Listener {
    pub clock: Clock,
    listener: UnixListener,
    /// Closed when no other descriptor is free, so that we can still learn who is turned away.
    spare: Option<OwnedFd>,
    /// Connections that have not sent their handshake yet, oldest first.
    pending: Vec<UnixStream>,
}

/// Dropping it refuses the process.
pub struct Reply(UnixStream);

impl Reply {
    pub fn send(self) {
        let _ = send(self.0, &[0], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

fn map<T: Shareable>(file: Option<OwnedFd>) -> Result<Shared<T>, Gap> {
    let shared = Shared::open(&file.ok_or(Gap::OutOfResources)?);
    shared.map_err(|error| if is_shortage(&error) { Gap::OutOfResources } else { Gap::Refused })
}

fn receive_question(socket: UnixStream) -> io::Result<Handshake<Reply>> {
    let mut text = [0; MAX_QUESTION_BYTES];
    let (length, _) = recv(&socket, &mut text, RecvFlags::DONTWAIT)?;
    socket.set_write_timeout(Some(LONGEST_ANSWER))?;
    Ok(Handshake::Question(text[..length].into(), Box::new(socket)))
}

fn gap_of(escape: Escape) -> Gap {
    match escape {
        Escape::Static => Gap::StartedStatic,
        Escape::Privileged => Gap::StartedPrivileged,
        Escape::Unloadable => Gap::StartedUnloadable,
    }
}

impl Listener {
    fn new(listener: UnixListener) -> io::Result<Self> {
        let clock = Clock::of_session(listener.local_addr()?.as_abstract_name().unwrap_or_default());
        listener.set_nonblocking(true)?;
        Ok(Self { clock, listener, spare: None, pending: Vec::new() })
    }

    /// Opens a new socket, and returns it with the name by which processes find it.
    pub fn open() -> io::Result<(Self, String)> {
        listen().and_then(|(listener, name)| Ok((Self::new(listener)?, name)))
    }

    /// The socket that the shim passed as standard input.
    pub fn inherited() -> io::Result<Self> {
        descriptors::raise_limit();
        Self::new(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    /// Sleeps for `duration`, or until a process or a thread announces itself.
    pub fn sleep(&self, duration: Duration) {
        let mut sockets = vec![PollFd::new(&self.listener, PollFlags::IN)];
        sockets.extend(self.pending.iter().map(|socket| PollFd::new(socket, PollFlags::IN)));
        let _ = poll(&mut sockets, Timespec::try_from(duration).ok().as_ref());
    }

    /// Returns some of the waiting handshakes, each with its pid. The list is empty only if none waits. A process comes
    /// before its threads.
    pub fn take_handshakes(&mut self) -> Vec<(u32, Handshake<Reply>)> {
        if self.spare.is_none() {
            self.spare = self.listener.as_fd().try_clone_to_owned().ok();
        }
        let pending = std::mem::take(&mut self.pending);
        let mut handshakes: Vec<_> = pending.into_iter().filter_map(|socket| self.receive(socket)).collect();
        while handshakes.len() < BATCH {
            match self.listener.accept() {
                Ok((socket, _)) => handshakes.extend(self.receive(socket)),
                Err(error) if is_shortage(&error) && handshakes.is_empty() && self.spare.is_some() => self.spare = None,
                Err(_) => break,
            }
        }
        handshakes
    }

    fn receive(&mut self, socket: UnixStream) -> Option<(u32, Handshake<Reply>)> {
        let peer = socket_peercred(&socket).ok()?;
        let is_own_user = peer.uid == geteuid();
        let handshake = match receive_handshake(&socket) {
            Ok((ThreadRing::HANDSHAKE, file)) => Handshake::Thread(map(file).ok()),
            Ok((QUESTION, None)) if is_own_user => receive_question(socket).ok()?,
            Ok((byte, None)) if let Some(escape) = Escape::from_byte(byte) => {
                Handshake::Untraceable(gap_of(escape), Escape::receive_program(&socket))
            }
            Ok((_, file)) => Handshake::Process(if is_own_user { map(file) } else { Err(Gap::Refused) }, Reply(socket)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.pending.push(socket);
                return None;
            }
            Err(_) if !is_own_user => Handshake::Withheld,
            Err(error) => {
                tracing::warn!(%error, "dropped a connection");
                return None;
            }
        };
        Some((peer.pid.as_raw_pid() as u32, handshake))
    }

    /// From now on, a process that comes late is refused at once and starts a collector of its own.
    pub fn close(&self) {
        let _ = shutdown(&self.listener, Shutdown::Both);
    }
}
