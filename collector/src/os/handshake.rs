//! What a traced process sends when it, or one of its threads, first calls CUDA.

use crate::event::Gap;
use cutrace_wire::os::Shared;
use cutrace_wire::shared::{Control, ThreadRing};
use std::io::Write;

/// An `Err` or a `None` means that the shared memory which was sent cannot be used. `Reply` is the system's way to tell
/// a process that it is attached.
pub enum Handshake<Reply> {
    Process(Result<Shared<Control>, Gap>, Reply),
    Thread(Option<Shared<ThreadRing>>),
    /// The Python package asks this, and waits for the answer.
    #[cfg_attr(windows, expect(dead_code, reason = "the package asks only on Linux"))]
    Question(Vec<u8>, Box<dyn Write + Send>),
    /// A process of another user has connected, and left on seeing whose collector this is.
    #[cfg(target_os = "linux")]
    Withheld,
    /// The process is starting the program with this path, which cannot be traced.
    #[cfg(target_os = "linux")]
    Untraceable(Gap, String),
}
