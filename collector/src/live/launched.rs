//! The program that `cutrace run` started.

use super::program::{MainProgram, ProgramState};
use super::server::Server;
use crate::event::{Ending, Gap};
use crate::ingest::Ingest;
use crate::os::executable_of;
use crate::os::job::Job;
use crate::os::launch::Program;
use crate::report::say;
use std::time::{Duration, Instant};

/// How long descendants may outlive the program before the user is told what we wait for.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// How long the descendants that have not called CUDA get to end, or to call it. Helpers such as multiprocessing's
/// resource tracker end just after their program, but a daemon never does.
const SURVIVORS_WAIT: Duration = Duration::from_secs(2);
const SURVIVORS_POLL_INTERVAL: Duration = Duration::from_millis(20);
const SURVIVORS_NAMED: usize = 8;

pub struct LaunchedProgram {
    program: Program,
    pub ending: Option<Ending>,
    announce_wait_at: Option<Instant>,
    /// Since when neither the program nor a traced process has been running.
    idle_since: Option<Instant>,
    look_at: Instant,
    /// The descendants that ran on at the last look, and that had not called CUDA.
    survivors: Vec<u32>,
}

impl LaunchedProgram {
    pub fn new(program: Program) -> Self {
        Self {
            program,
            ending: None,
            announce_wait_at: None,
            idle_since: None,
            look_at: Instant::now(),
            survivors: Vec::new(),
        }
    }

    fn wait_for_descendants(&mut self, server: &Server) -> ProgramState {
        let (now, traced) = (Instant::now(), server.running());
        if !traced.is_empty() {
            self.idle_since = None;
            if self.announce_wait_at.take_if(|at| *at <= now).is_some() {
                let pids: Vec<String> = traced.iter().map(u32::to_string).collect();
                say(&format!("the program has ended; waiting for process {} (Ctrl-C stops)", pids.join(", ")));
            }
        } else if self.look_at <= now {
            self.survivors = self.program.job.survivors();
            self.look_at = Instant::now() + SURVIVORS_POLL_INTERVAL;
            if self.survivors.is_empty() || *self.idle_since.get_or_insert(now) + SURVIVORS_WAIT <= now {
                return ProgramState::Ended;
            }
        }
        ProgramState::Running
    }
}

impl MainProgram for LaunchedProgram {
    fn poll(&mut self, server: &mut Server) -> ProgramState {
        server.was_interrupted = self.program.take_interrupt();
        let stops_waiting = server.was_interrupted && self.ending.is_some();
        if self.ending.is_none() {
            self.ending = self.program.ending();
            self.announce_wait_at = Some(Instant::now() + QUIET_WAIT);
        }
        let Some(ending) = self.ending else { return ProgramState::Running };
        server.note_ending(self.program.pid(), ending);
        if stops_waiting {
            let traced = server.running();
            self.survivors = self.program.job.survivors().into_iter().filter(|pid| !traced.contains(pid)).collect();
            return ProgramState::StopTracing;
        }
        self.wait_for_descendants(server)
    }

    fn job(&mut self) -> &mut Job {
        &mut self.program.job
    }

    fn add_untraced(&mut self, server: &Server, ingest: &mut Ingest) {
        if let Some(death) = server.untraced_death(self.ending) {
            ingest.add_untraced_process(self.program.pid(), self.program.executable.clone(), death);
        }
        for &pid in self.survivors.iter().take(SURVIVORS_NAMED) {
            ingest.add_untraced_process(pid, executable_of(pid).to_string_lossy().into(), Ending::Untraced);
        }
        if let Some((pid, executable)) = self.program.take_stray() {
            ingest.refuse_process(pid, executable, Gap::OutOfReach);
        }
    }
}
