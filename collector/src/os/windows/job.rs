//! The program's job. On Windows, a descendant is known only once it has called CUDA, and the server kills those.

use super::processes;

pub struct Job {
    program: u32,
}

pub fn adopt_orphans() {}

impl Job {
    pub fn of(program: u32) -> Self {
        Self { program }
    }

    pub fn survivors(&mut self) -> Vec<u32> {
        Vec::new()
    }

    /// The launcher holds the program's handle, so its pid has not been reused.
    pub fn kill(&mut self) {
        processes::kill(self.program);
    }
}
