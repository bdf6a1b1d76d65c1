//! Takes in the processes and threads that announce themselves, and notices when they are gone.

use super::watch::Watch;
use super::{Shared, executable_of};
use crate::event::{Ending, ProcessId};
use crate::ingest::Ingest;
use crate::settings::Settings;
use cutrace_wire::FINGERPRINT;
use cutrace_wire::clock::Clock;
use cutrace_wire::linux::{best_clock, receive_greeting};
use cutrace_wire::shared::{Control, Lane, Shareable};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SendFlags, Shutdown, send, shutdown, sockopt::socket_peercred};
use rustix::process::geteuid;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_millis(100);
/// How often each process is checked for life.
const ROLL_CALL: Duration = Duration::from_millis(10);

type Controls = Arc<Mutex<Vec<Arc<Shared<Control>>>>>;

struct Member {
    id: ProcessId,
    pid: u32,
    control: Arc<Shared<Control>>,
    watch: Watch,
    /// Known from elsewhere than the watch.
    ending: Option<Ending>,
}

pub struct Server {
    pub clock: Clock,
    listener: UnixListener,
    pub settings: Settings,
    /// Connections that have not sent their greeting yet, oldest first.
    silent: Vec<UnixStream>,
    members: Vec<Member>,
    last_roll_call: Instant,
    /// The processes that may still be waiting for us.
    controls: Controls,
}

impl Server {
    pub fn new(listener: UnixListener, settings: Settings) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let controls = Controls::default();
        let beating = Arc::downgrade(&controls);
        // A thread of its own keeps beating while the rest of the collector is busy.
        std::thread::spawn(move || {
            while let Some(controls) = beating.upgrade() {
                for control in controls.lock().unwrap_or_else(PoisonError::into_inner).iter() {
                    control.heartbeat.fetch_add(1, Relaxed);
                }
                std::thread::sleep(HEARTBEAT);
            }
        });
        let (silent, members) = Default::default();
        Ok(Self { clock: best_clock(), listener, settings, silent, members, last_roll_call: Instant::now(), controls })
    }

    /// Serves the socket that the shim passed as standard input.
    pub fn inherited(settings: Settings) -> io::Result<Self> {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        listener.local_addr()?;
        Self::new(listener, settings)
    }

    /// Sleeps for `duration`, or until a process or a thread announces itself.
    pub fn sleep(&self, duration: Duration) {
        let mut sockets = vec![PollFd::new(&self.listener, PollFlags::IN)];
        sockets.extend(self.silent.iter().map(|socket| PollFd::new(socket, PollFlags::IN)));
        let _ = poll(&mut sockets, Timespec::try_from(duration).ok().as_ref());
    }

    pub fn admit(&mut self, ingest: &mut Ingest) {
        for socket in std::mem::take(&mut self.silent) {
            self.hear(socket, ingest);
        }
        while let Ok((socket, _)) = self.listener.accept() {
            self.hear(socket, ingest);
        }
    }

    fn hear(&mut self, socket: UnixStream, ingest: &mut Ingest) {
        match receive_greeting(&socket).and_then(|(greeting, file)| self.welcome(&socket, greeting, &file, ingest)) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.silent.push(socket),
            Err(error) => tracing::warn!(%error, "dropped a connection"),
        }
    }

    fn welcome(&mut self, socket: &UnixStream, greeting: u8, file: &OwnedFd, ingest: &mut Ingest) -> io::Result<()> {
        let peer = socket_peercred(socket)?;
        let pid = peer.pid.as_raw_pid() as u32;
        if greeting == Lane::GREETING {
            let member = self.members.iter().rfind(|member| member.pid == pid).ok_or(ErrorKind::NotFound)?;
            let lane = Shared::open(file).inspect_err(|_| _ = member.control.dropped.fetch_add(1, Relaxed))?;
            ingest.add_thread(member.id, lane);
            return Ok(());
        }
        let executable = executable_of(pid).to_string_lossy().into_owned();
        let control = Shared::<Control>::open(file).ok();
        let control =
            control.filter(|control| peer.uid == geteuid() && control.fingerprint.load(Relaxed) == FINGERPRINT);
        let Some(control) = control.map(Arc::new) else {
            ingest.refuse_process(pid, executable);
            return Ok(());
        };
        tracing::info!(pid, executable, "process attached");
        let core = self.settings.tell(&control, pid);
        if self.clock == Clock::Cycles {
            control.cycle_clock.raise();
        }
        self.note_ending(pid, Ending::Replaced);
        let id = ingest.add_process(pid, executable, Arc::clone(&control), core);
        self.controls.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(&control));
        self.members.push(Member { id, pid, control, watch: Watch::new(pid), ending: None });
        let _ = send(socket, &[0], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
        Ok(())
    }

    pub fn note_ending(&mut self, pid: u32, ending: Ending) {
        for member in self.members.iter_mut().filter(|member| member.pid == pid) {
            member.ending.get_or_insert(ending);
        }
    }

    /// The exit code of a process that has run its last exit handler.
    pub fn exit_code(&self, pid: u32) -> Option<u8> {
        self.members.iter().rfind(|member| member.pid == pid).and_then(Member::exit_code)
    }

    /// The processes that have ended. They stay members until [`Self::dismiss`], since their threads may be yet to be
    /// admitted.
    pub fn ended(&mut self) -> Vec<(ProcessId, Ending)> {
        if self.last_roll_call.elapsed() >= ROLL_CALL {
            self.last_roll_call = Instant::now();
            for member in self.members.iter_mut().filter(|member| member.ending.is_none()) {
                member.ending = match member.watch.ending() {
                    Some(Ending::Vanished) => Some(member.exit_code().map_or(Ending::Vanished, Ending::Exited)),
                    other => other,
                };
                if member.ending.is_some() {
                    let mut controls = self.controls.lock().unwrap_or_else(PoisonError::into_inner);
                    controls.retain(|control| !Arc::ptr_eq(control, &member.control));
                }
            }
        }
        self.members.iter().filter_map(|member| Some((member.id, member.ending?))).collect()
    }

    pub fn dismiss(&mut self, ended: &[(ProcessId, Ending)]) {
        self.members.retain(|member| ended.iter().all(|(id, _)| *id != member.id));
    }

    /// Stops following the processes that still run.
    pub fn abandon(&mut self) {
        for member in &mut self.members {
            member.ending = member.ending.or_else(|| member.watch.ending()).or(Some(Ending::Untraced));
        }
    }

    /// From now on, a process that comes late is refused at once and starts a collector of its own.
    pub fn stop_listening(&self) {
        let _ = shutdown(&self.listener, Shutdown::Both);
    }

    pub fn running(&self) -> Vec<u32> {
        self.members.iter().map(|member| member.pid).collect()
    }
}

impl Member {
    fn exit_code(&self) -> Option<u8> {
        self.control.exiting.is_raised().then(|| self.control.exit_code.load(Relaxed) as u8)
    }
}

/// Lets go of any program that waits for its report, or for room.
impl Drop for Server {
    fn drop(&mut self) {
        self.controls.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(|control| control.closed.raise());
    }
}
