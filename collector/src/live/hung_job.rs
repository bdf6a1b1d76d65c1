//! `--on-hang kill` and `--on-hang dump`: ends a job once a hang has been reported.

use super::server::Server;
use super::settings::OnHang;
use crate::event::{Event, ProcessId};
use crate::ingest::Ingest;
use crate::os::job::Job;
use crate::report::say;
use std::time::{Duration, Instant};

/// A dump without memory takes about a second.
const LONGEST_DUMP: Duration = Duration::from_secs(60);

pub struct HungJob {
    /// The processes that are writing a core dump. The driver ends each when it has finished.
    dumping: Vec<ProcessId>,
    deadline: Instant,
}

impl HungJob {
    /// `None` if the job is to run on.
    pub fn new(mut hung: Vec<ProcessId>, server: &mut Server, ingest: &mut Ingest) -> Option<Self> {
        match server.settings.on_hang {
            OnHang::Report => return None,
            OnHang::Kill => hung.clear(),
            OnHang::Dump => say("asking the driver for a core dump, as --on-hang asks"),
        }
        hung.retain(|&process| {
            let asked =
                server.request_dump(process).inspect_err(|error| say(&format!("there is no core dump: {error}")));
            asked.map(|()| ingest.emit(Event::DumpRequested(process))).is_ok()
        });
        Some(Self { dumping: hung, deadline: Instant::now() + LONGEST_DUMP })
    }

    /// Kills the job once the dumps are written. It is called in each round, since a process that the job does not know
    /// may yet call CUDA.
    pub fn end(&self, server: &mut Server, job: &mut Job) {
        if Instant::now() < self.deadline && self.dumping.iter().any(|process| server.is_running(*process)) {
            return;
        }
        if !server.has_killed {
            say("killing the job, as --on-hang asks");
            job.kill();
        }
        server.kill_all();
    }
}
