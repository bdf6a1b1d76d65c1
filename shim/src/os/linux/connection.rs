//! How a process reaches its collector.

use super::spawn;
use crate::os::collector::COLLECTOR_TIMEOUT;
use cutrace_wire::SESSION_VARIABLE;
use cutrace_wire::clock::Clock;
use cutrace_wire::os::{Escape, listen, send_handshake};
use cutrace_wire::shared::{Control, Shareable, ThreadRing};
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use rustix::process::{Pid, geteuid, getpid};
use std::ffi::CStr;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::Duration;

pub struct Connection {
    socket_name: String,
    pid: Pid,
    owns_collector: bool,
}

static INHERITED_NAME: OnceLock<Option<String>> = OnceLock::new();

/// Has this process connect to a test's own listener.
#[cfg(test)]
pub fn use_collector(socket_name: String) {
    INHERITED_NAME.set(Some(socket_name)).unwrap();
}

/// The collector that the environment named at start-up. The program may clear its environment later.
pub fn inherited_socket_name() -> Option<&'static str> {
    INHERITED_NAME.get_or_init(|| std::env::var(SESSION_VARIABLE).ok()).as_deref()
}

/// Anyone can listen on an abstract name, so the listener's user is checked before it is given any memory.
fn connect_with<T: Shareable>(socket_name: &str, file: &OwnedFd, patience: Duration) -> io::Result<UnixStream> {
    let socket = connect_to(socket_name, patience)?;
    let listener = socket_peercred(&socket)?.uid;
    if listener != geteuid() && !listener.is_root() {
        return Err(ErrorKind::PermissionDenied.into());
    }
    send_handshake(&socket, T::HANDSHAKE, file)?;
    Ok(socket.into())
}

/// It fails with `WouldBlock` if the collector's queue stays full for longer than `patience`, as does a later read.
fn connect_to(socket_name: &str, patience: Duration) -> io::Result<OwnedFd> {
    let waiting = if patience.is_zero() { SocketFlags::NONBLOCK } else { SocketFlags::empty() };
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC | waiting, None)?;
    if !patience.is_zero() {
        set_socket_timeout(&socket, Timeout::Send, Some(patience))?;
        set_socket_timeout(&socket, Timeout::Recv, Some(patience))?;
    }
    let address = SocketAddrUnix::new_abstract_name(socket_name.as_bytes())?;
    rustix::io::retry_on_intr(|| connect(&socket, &address))?;
    Ok(socket)
}

/// Tells `cutrace run` that this process is starting `program`, which it cannot follow. It needs no session, and allocates
/// nothing.
pub fn announce(escape: Escape, program: &CStr) -> Option<()> {
    let socket = connect_to(INHERITED_NAME.get()?.as_deref()?, COLLECTOR_TIMEOUT).ok()?;
    escape.send(socket, program.to_bytes()).ok()
}

/// The handshake goes first, so that a collector that gives up at once looks the same as one that takes its time.
fn connect_to_new_collector(control: &OwnedFd) -> io::Result<(UnixStream, String)> {
    let (listener, socket_name) = listen()?;
    let socket = connect_with::<Control>(&socket_name, control, COLLECTOR_TIMEOUT)?;
    spawn::collector(listener).map(|()| (socket, socket_name))
}

impl Connection {
    /// Waits at most `patience` for the collector to admit the process. `None` if it has refused, and said why.
    pub fn open(_: &Control, file: &OwnedFd, parent: Option<&Self>, patience: Duration) -> io::Result<Option<Self>> {
        // A process that has outlived its collector starts one of its own, like a process that never had one.
        let known = parent.map(|parent| parent.socket_name.as_str()).or_else(|| inherited_socket_name());
        let joined =
            known.and_then(|name| Some((connect_with::<Control>(name, file, patience).ok()?, name.to_owned())));
        let owns_collector = joined.is_none();
        let (mut socket, socket_name) = match joined {
            Some(joined) => joined,
            None => connect_to_new_collector(file)?,
        };
        // A collector that is slow or stopped finds the handshake when it comes back.
        let is_refused = socket.read_exact(&mut [0]).is_err_and(|error| error.kind() != ErrorKind::WouldBlock);
        Ok((!is_refused).then(|| Self { socket_name, pid: getpid(), owns_collector }))
    }

    pub fn socket_name(&self) -> &str {
        &self.socket_name
    }

    pub fn clock(&self) -> Clock {
        Clock::of_session(self.socket_name.as_bytes())
    }

    /// This process started the collector, so the report is due when it exits.
    pub fn owns_collector(&self) -> bool {
        self.owns_collector
    }

    /// False in a `vfork` child, which shares the memory of the process that connected.
    pub fn is_of_this_process(&self) -> bool {
        self.pid == getpid()
    }

    /// While the collector's queue is full, it is up to `wait` how long to keep trying.
    pub fn announce_ring(&self, file: &OwnedFd, wait: impl FnOnce(&mut dyn FnMut() -> bool) -> bool) -> io::Result<()> {
        let mut result = Ok(());
        wait(&mut || {
            result = connect_with::<ThreadRing>(&self.socket_name, file, Duration::ZERO).map(drop);
            !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        });
        result
    }
}
