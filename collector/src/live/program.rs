//! The program whose end decides when a session is over.

use super::server::Server;
use crate::ingest::Ingest;
use crate::os::job::Job;

pub enum ProgramState {
    Running,
    /// The program and its descendants have ended, or are not worth waiting for.
    Ended,
    /// The session ends now, even if some processes still run.
    StopTracing,
}

pub trait MainProgram {
    fn poll(&mut self, server: &mut Server) -> ProgramState;

    fn job(&mut self) -> &mut Job;

    /// Adds the processes that the report must mention although they were not traced, when the session is over.
    fn add_untraced(&mut self, server: &Server, ingest: &mut Ingest);
}
