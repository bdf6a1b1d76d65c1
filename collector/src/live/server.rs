//! Accepts the processes and threads that announce themselves, and notices when they are gone.

use super::questions::{Question, Taken};
use super::settings::{OnHang, Settings};
use crate::event::{Ending, Event, Gap, ProcessId, Signal};
use crate::ingest::Ingest;
use crate::os::handshake::Handshake;
use crate::os::listener::{Listener, Reply};
use crate::os::watch::ProcessWatch;
use crate::os::{Shared, executable_of};
use cutrace_wire::FINGERPRINT;
use cutrace_wire::clock::Clock;
use cutrace_wire::shared::{CORE_PIPE_EXTENSION, Control};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
/// How often we ask whether each process has ended.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

type Controls = Arc<Mutex<Vec<Arc<Shared<Control>>>>>;

struct AttachedProcess {
    id: ProcessId,
    pid: u32,
    control: Arc<Shared<Control>>,
    watch: ProcessWatch,
    /// How the process has ended, once the watch or [`Server::note_ending`] has said so.
    ending: Option<Ending>,
    /// Where the driver writes its dump.
    core: Option<PathBuf>,
    is_being_dumped: bool,
}

pub struct Server {
    pub clock: Clock,
    pub listener: Listener,
    pub settings: Settings,
    /// A signal such as Ctrl-C has come since the last round.
    pub was_interrupted: bool,
    /// The job has been killed because of a hang.
    pub has_killed: bool,
    /// The program that was started. Its end is not polled for, but comes through [`Self::note_ending`].
    pub program_pid: Option<u32>,
    /// pytest shows the findings, so none needs to be printed as it is found.
    pub is_for_pytest: bool,
    pub taken: Taken,
    /// The questions that have come since the last round began.
    pub questions: Vec<Question>,
    has_traced_program_to_its_end: bool,
    processes: Vec<AttachedProcess>,
    last_exit_poll: Instant,
    /// The processes that may still be waiting for us.
    controls: Controls,
}

impl Server {
    pub fn new(listener: Listener, settings: Settings) -> Self {
        if settings.on_hang != OnHang::Report {
            crate::os::job::adopt_orphans();
        }
        Self {
            clock: listener.clock,
            listener,
            settings,
            was_interrupted: false,
            has_killed: false,
            program_pid: None,
            is_for_pytest: false,
            taken: Taken::default(),
            questions: Vec::new(),
            has_traced_program_to_its_end: false,
            processes: Vec::new(),
            last_exit_poll: Instant::now(),
            controls: Controls::default(),
        }
    }

    /// A thread of its own keeps beating while the rest of the collector is busy.
    pub fn start_heartbeat(&self) {
        let beating = Arc::downgrade(&self.controls);
        std::thread::spawn(move || {
            while let Some(controls) = beating.upgrade() {
                for control in controls.lock().unwrap_or_else(PoisonError::into_inner).iter() {
                    control.heartbeat.fetch_add(1, Relaxed);
                }
                std::thread::sleep(HEARTBEAT_INTERVAL);
            }
        });
    }

    pub fn accept_handshakes(&mut self, ingest: &mut Ingest) {
        if std::mem::take(&mut self.was_interrupted) {
            ingest.emit(Event::Interrupt);
        }
        loop {
            let handshakes = self.listener.take_handshakes();
            if handshakes.is_empty() {
                return;
            }
            for (pid, handshake) in handshakes {
                self.accept(pid, handshake, ingest);
            }
        }
    }

    fn accept(&mut self, pid: u32, handshake: Handshake<Reply>, ingest: &mut Ingest) {
        match (handshake, self.processes.iter().rfind(|process| process.pid == pid)) {
            (Handshake::Process(control, reply), _) => self.attach_process(pid, control, reply, ingest),
            (Handshake::Thread(Some(thread_ring)), Some(process)) => ingest.add_thread(process.id, thread_ring),
            (Handshake::Thread(None), Some(process)) => _ = process.control.dropped.fetch_add(1, Relaxed),
            (Handshake::Thread(_), None) => tracing::warn!(pid, "dropped a thread of an unknown process"),
            (Handshake::Question(text, reply), asker) => match Question::parse(&text, asker.map(|it| it.id), reply) {
                Ok(question) => self.questions.push(question),
                Err(error) => tracing::warn!(pid, %error, "dropped a question"),
            },
            #[cfg(target_os = "linux")]
            (Handshake::Untraceable(why, program), _) => ingest.refuse_process(pid, program, why),
            // The process is attached already, so this is one of its threads, which counts its own records as lost.
            #[cfg(target_os = "linux")]
            (Handshake::Withheld, Some(_)) => {}
            #[cfg(target_os = "linux")]
            (Handshake::Withheld, None) => {
                ingest.refuse_process(pid, executable_of(pid).to_string_lossy().into(), Gap::Refused);
            }
        }
    }

    fn attach_process(&mut self, pid: u32, control: Result<Shared<Control>, Gap>, reply: Reply, ingest: &mut Ingest) {
        let executable = executable_of(pid).to_string_lossy().into_owned();
        let control = match control {
            Ok(control) if control.fingerprint.load(Relaxed) == FINGERPRINT => Arc::new(control),
            Ok(_) => return ingest.refuse_process(pid, executable, Gap::Refused),
            Err(why) => return ingest.refuse_process(pid, executable, why),
        };
        tracing::info!(pid, executable, "process attached");
        let core = self.settings.write_to(&control, pid);
        self.note_ending(pid, Ending::Replaced);
        let id = ingest.add_process(pid, executable, Arc::clone(&control), core.clone());
        if let Some(runner) = self.test_runner_above(pid) {
            ingest.emit(Event::StartedByTests { process: id, runner });
        }
        self.controls.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(&control));
        let watch = ProcessWatch::new(pid);
        control.admitted.raise();
        self.processes.push(AttachedProcess { id, pid, control, watch, ending: None, core, is_being_dumped: false });
        reply.send();
    }

    /// The nearest of a process's ancestors that runs tests.
    fn test_runner_above(&self, pid: u32) -> Option<ProcessId> {
        let runners = || self.processes.iter().filter(|process| process.control.runs_tests.is_raised());
        runners().next()?;
        let ancestors = std::iter::successors(Some(pid), |pid| crate::os::processes::parent(*pid));
        ancestors.skip(1).find_map(|pid| Some(runners().rfind(|runner| runner.pid == pid)?.id))
    }

    pub fn note_ending(&mut self, pid: u32, ending: Ending) {
        for process in self.processes.iter_mut().filter(|process| process.pid == pid && process.ending.is_none()) {
            process.ending = Some(ending);
            self.has_traced_program_to_its_end |= self.program_pid == Some(pid) && ending != Ending::Replaced;
        }
    }

    /// `ending`, if a signal has killed the program while it was not traced.
    pub fn untraced_death(&self, ending: Option<Ending>) -> Option<Ending> {
        ending.filter(|ending| matches!(ending, Ending::Killed(_)) && !self.has_traced_program_to_its_end)
    }

    /// The exit code of a process that has run its last exit handler.
    #[cfg(target_os = "linux")]
    pub fn exit_code(&self, pid: u32) -> Option<u32> {
        self.processes.iter().rfind(|process| process.pid == pid).and_then(AttachedProcess::exit_code)
    }

    /// The processes that have ended. They stay attached until [`Self::remove_ended`], since their threads may be yet to be
    /// accepted.
    pub fn ended(&mut self) -> Vec<(ProcessId, Ending)> {
        // A test's answer has to cover the end of each process that the test has waited for.
        if self.last_exit_poll.elapsed() >= EXIT_POLL_INTERVAL || !self.questions.is_empty() {
            self.last_exit_poll = Instant::now();
            for process in self.processes.iter_mut().filter(|process| process.ending.is_none()) {
                process.ending = match process.watch.ending().filter(|_| self.program_pid != Some(process.pid)) {
                    Some(Ending::Vanished) => Some(process.exit_code().map_or(Ending::Vanished, Ending::Exited)),
                    // The new program may never call CUDA, and the old one's calls are over.
                    None => process.watch.is_replaced().then_some(Ending::Replaced),
                    other => other,
                };
            }
        }
        self.processes.iter().filter_map(|process| Some((process.id, process.true_ending()?))).collect()
    }

    pub fn remove_ended(&mut self, ended: &[(ProcessId, Ending)]) {
        for process in self.processes.extract_if(.., |process| ended.iter().any(|(id, _)| *id == process.id)) {
            let mut controls = self.controls.lock().unwrap_or_else(PoisonError::into_inner);
            // A process that is no longer followed must still be told when the report is out.
            controls.retain(|control| !Arc::ptr_eq(control, &process.control) || !process.is_gone());
            drop(controls);
            // The driver removes its pipe only at an ordinary exit.
            for pipe in process.core_pipes().filter(|_| self.settings.on_hang == OnHang::Dump) {
                crate::os::pipes::remove(&pipe);
            }
        }
    }

    pub fn is_running(&self, id: ProcessId) -> bool {
        self.processes.iter().any(|process| process.id == id)
    }

    /// Asks the process's driver to write a core dump, and then to end the process.
    pub fn request_dump(&mut self, id: ProcessId) -> io::Result<()> {
        let process = self.processes.iter_mut().find(|process| process.id == id);
        let process = process.ok_or_else(|| io::Error::other("the process has ended"))?;
        let pipe = process.core_pipes().find(|pipe| pipe.exists());
        crate::os::pipes::signal(
            &pipe.ok_or_else(|| io::Error::other("the driver has made no pipe to ask it through"))?,
        )?;
        process.is_being_dumped = true;
        Ok(())
    }

    /// Stops following the processes that still run.
    pub fn stop_following(&mut self) {
        for process in &mut self.processes {
            process.ending = process.ending.or_else(|| process.watch.ending()).or(Some(Ending::Untraced));
        }
    }

    /// Kills the processes that are not known to have ended.
    pub fn kill_all(&mut self) {
        self.has_killed = true;
        let running =
            self.processes.iter().filter(|process| process.ending.is_none() && process.watch.ending().is_none());
        running.for_each(|process| crate::os::processes::kill(process.pid));
    }

    pub fn running(&self) -> Vec<u32> {
        self.processes.iter().map(|process| process.pid).collect()
    }
}

impl AttachedProcess {
    fn is_gone(&self) -> bool {
        self.ending == Some(Ending::Replaced) || self.watch.ending().is_some()
    }

    /// The abort after a dump is the collector's doing, and no crash.
    fn true_ending(&self) -> Option<Ending> {
        self.ending.map(|ending| if self.is_being_dumped { Ending::Killed(Signal::KILL) } else { ending })
    }

    fn core_pipes(&self) -> impl Iterator<Item = PathBuf> {
        let fallback = crate::os::path_from_bytes(&self.control.fallback_core_path.load());
        let paths = self.core.iter().flat_map(move |core| [core.clone(), fallback.clone()]);
        paths.filter(|path| path.is_absolute()).map(|path| path.with_added_extension(CORE_PIPE_EXTENSION))
    }

    fn exit_code(&self) -> Option<u32> {
        self.control.exiting.is_raised().then(|| self.control.exit_code.load(Relaxed))
    }
}

/// Lets go of any program that waits for its report, or for room.
impl Drop for Server {
    fn drop(&mut self) {
        for control in self.controls.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            control.closed.raise();
        }
    }
}
