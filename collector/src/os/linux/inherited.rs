//! The state that cutrace was started with, which the program must find too.

use super::signals::{self, SignalSet};
use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGPIPE};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

struct Inherited {
    blocked: SignalSet,
    ignores_sigpipe: bool,
    ignores_sigchld: bool,
    /// Whether each of stdin, stdout and stderr was closed.
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// This runs before `main`, by when Rust's runtime has ignored SIGPIPE and opened the standard descriptors.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = record;

extern "C" fn record() {
    INHERITED.get_or_init(|| Inherited {
        blocked: SignalSet::blocked(),
        ignores_sigpipe: signals::is_ignored(SIGPIPE),
        ignores_sigchld: signals::is_ignored(SIGCHLD),
        // SAFETY: this only asks about a descriptor.
        is_closed: [0, 1, 2].map(|descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0),
    });
}

pub fn pass_to(command: &mut Command) -> &mut Command {
    let inherited = INHERITED.get().expect("the constructor has run");
    let restore = || {
        for (signal, is_ignored) in [(SIGPIPE, inherited.ignores_sigpipe), (SIGCHLD, inherited.ignores_sigchld)] {
            signals::set_action(signal, if is_ignored { SIG_IGN } else { SIG_DFL });
        }
        for (descriptor, _) in (0..).zip(inherited.is_closed).filter(|(_, is_closed)| *is_closed) {
            // SAFETY: the child does not use its standard descriptors before its `exec`.
            unsafe { libc::close(descriptor) };
        }
        inherited.blocked.block_only_these();
        Ok(())
    };
    // SAFETY: `restore` makes only system calls.
    unsafe { command.pre_exec(restore) }
}
