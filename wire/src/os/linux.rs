//! How the two sides meet on Linux.
//!
//! The collector listens on an abstract Unix socket. A process, and then each of its threads, makes an anonymous file,
//! maps it, sends its descriptor over a new connection and closes both. So the program holds no descriptor of ours,
//! and nothing is left behind when either side is killed.

use crate::shared::Shareable;
use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate, memfd_create};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, recv, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Resource, getrlimit};
use std::io::{self, IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

/// The subcommand with which the shim starts a collector of its own. The listening socket is its standard input.
pub const COLLECT_COMMAND: &str = "collect";

/// The Python package sends this byte in place of a handshake, with its question in the same message.
pub const QUESTION: u8 = b'Q';

/// Why something that may use CUDA is about to run untraced. It is sent in place of a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Escape {
    /// A statically linked program may load the driver. This is also sent for a static program or one in Go that may start
    /// others, if its environment lacks the variables that they would need.
    Static = b's',
    /// A program gains privileges, as by setuid.
    Privileged = b'p',
    /// A program cannot open the library, or has a loader of another kind.
    Unloadable = b'u',
}

impl Escape {
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Static, Self::Privileged, Self::Unloadable].into_iter().find(|it| *it as u8 == byte)
    }

    /// The program's path follows, in the same message.
    pub fn send(self, socket: impl AsFd, program: &[u8]) -> io::Result<()> {
        let kind = [self as u8];
        let pieces = [IoSlice::new(&kind), IoSlice::new(program)];
        sendmsg(socket, &pieces, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// Receives the path that [`Self::send`] has put behind the first byte.
    pub fn receive_program(socket: impl AsFd) -> String {
        let mut path = [0; 4096];
        let length = recv(socket, &mut path, RecvFlags::DONTWAIT).map_or(0, |(length, _)| length);
        String::from_utf8_lossy(&path[..length]).into()
    }
}

/// A `T` in shared memory.
pub struct Shared<T> {
    map: MmapRaw,
    content: PhantomData<T>,
}

impl<T: Shareable> Shared<T> {
    /// Makes a zeroed `T`. Its pages cost nothing until they are touched.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        // Growing a file past this limit would kill the program with SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < size_of::<T>() as u64) {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the file-size limit (ulimit -f) is too low"));
        }
        let file = memfd_create(c"cutrace", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, size_of::<T>() as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok((Self::open(&file)?, file))
    }

    /// Maps a file from [`Self::create`]. One that could shrink under the mapping is refused.
    pub fn open(file: &OwnedFd) -> io::Result<Self> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) || fstat(file)?.st_size != size_of::<T>() as i64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let map = MmapOptions::new().len(size_of::<T>()).map_raw(file)?;
        let _ = map.advise(Advice::DontDump);
        Ok(Self { map, content: PhantomData })
    }
}

impl<T> Shared<T> {
    /// Takes all the page faults now.
    pub fn populate(&self) {
        let _ = self.map.advise(Advice::PopulateWrite);
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned, as large as `T` and cannot shrink, and `Shareable` allows any content.
        unsafe { &*self.map.as_ptr().cast() }
    }
}

/// Listens under a fresh name, and returns that name.
pub fn listen() -> io::Result<(UnixListener, String)> {
    let name = crate::clock::new_session_name()?;
    Ok((UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, name))
}

pub fn send_handshake(socket: impl AsFd, handshake: u8, file: &OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    let files = [file.as_fd()];
    ancillary.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(socket, &[IoSlice::new(&[handshake])], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Receives what [`send_handshake`] sent, without waiting for it. The file is missing if no descriptor was free for it,
/// and after an [`Escape`] or a [`QUESTION`].
pub fn receive_handshake(socket: impl AsFd) -> io::Result<(u8, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut handshake = [0];
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let received = recvmsg(socket, &mut [IoSliceMut::new(&mut handshake)], &mut ancillary, flags)?;
    let file = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let needs_file = handshake[0] != QUESTION && Escape::from_byte(handshake[0]).is_none();
    if file.is_none() && !received.flags.contains(ReturnFlags::CTRUNC) && needs_file {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((handshake[0], file))
}
