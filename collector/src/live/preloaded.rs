//! The process that started this collector from its preloaded library.

use super::program::{MainProgram, ProgramState};
use super::server::Server;
use super::settings::OnHang;
use crate::event::Ending;
use crate::ingest::Ingest;
use crate::os::job::Job;
use crate::os::watch::ProcessWatch;
use crate::os::{executable_of, signals};
use std::time::{Duration, Instant};

/// This collector is no ancestor of the job, so it knows only the orphans that it saw while they had a parent.
const TRACKING_INTERVAL: Duration = Duration::from_secs(1);

pub struct PreloadedProgram {
    pid: u32,
    watch: ProcessWatch,
    executable: String,
    job: Job,
    track_at: Instant,
}

impl PreloadedProgram {
    pub fn new(pid: u32) -> Self {
        // A batch system signals every process of a job, and the report is wanted then too. So we end when the program does.
        signals::survive_all();
        let executable = executable_of(pid).to_string_lossy().into();
        Self { pid, executable, watch: ProcessWatch::new(pid), job: Job::of(pid), track_at: Instant::now() }
    }
}

impl MainProgram for PreloadedProgram {
    fn poll(&mut self, server: &mut Server) -> ProgramState {
        if server.settings.on_hang != OnHang::Report && self.track_at <= Instant::now() {
            self.job.track();
            self.track_at = Instant::now() + TRACKING_INTERVAL;
        }
        // The program waits at its exit for the report, so the session cannot wait for anyone else.
        let Some(ending) = server.exit_code(self.pid).map(Ending::Exited).or_else(|| self.watch.ending()) else {
            return ProgramState::Running;
        };
        server.note_ending(self.pid, ending);
        ProgramState::StopTracing
    }

    fn job(&mut self) -> &mut Job {
        &mut self.job
    }

    fn add_untraced(&mut self, server: &Server, ingest: &mut Ingest) {
        if let Some(death) = server.untraced_death(self.watch.ending()) {
            ingest.add_untraced_process(self.pid, self.executable.clone(), death);
        }
    }
}
