//! Starts the program with the library in it, and ends as the program did.

use super::job::{Job, Marks};
use super::listener::Listener;
use super::relay::{self, RelayEvent};
use super::strays::Strays;
use super::{descriptors, inherited, signals, witness};
use crate::event::{Ending, Signal};
use crossbeam_channel::Receiver;
use cutrace_wire::SESSION_VARIABLE;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, io};

const SIGINT: Signal = Signal(libc::SIGINT as u32);

static HAS_DIED_OF_SIGINT: AtomicBool = AtomicBool::new(false);

pub struct Program {
    pub job: Job,
    pub executable: String,
    strays: Strays,
    pid: u32,
    events: Receiver<RelayEvent>,
    ending: Option<Ending>,
}

/// `value`, and then whatever list the variable holds already.
fn prepended(variable: &str, value: impl Into<OsString>) -> OsString {
    let mut list = value.into();
    list.extend(env::var_os(variable).filter(|rest| !rest.is_empty()).into_iter().flat_map(|rest| [":".into(), rest]));
    list
}

impl Program {
    /// It must come before any thread is started, since it takes over the signals.
    pub fn start(command: &[OsString], library: &Path, variables: &[(&str, &str)], _: &Listener) -> io::Result<Self> {
        let mut program = Command::new(&command[0]);
        program
            .args(&command[1..])
            .env("LD_PRELOAD", prepended("LD_PRELOAD", library))
            // AddressSanitizer refuses to start when any library comes before its own.
            .env("ASAN_OPTIONS", prepended("ASAN_OPTIONS", "verify_asan_link_order=0"))
            .envs(variables.iter().copied());
        let (_, session) = variables.iter().find(|(name, _)| *name == SESSION_VARIABLE).expect("`run` sets it");
        let strays = Strays::listen(session);
        let (pid, events) = relay::start(inherited::pass_to(&mut program), command)?;
        // Only now, so that the program keeps its own limit.
        descriptors::raise_limit();
        let job =
            Job::launched(pid, Marks { variable: format!("{SESSION_VARIABLE}={session}"), library: library.into() });
        Ok(Self { job, executable: command[0].to_string_lossy().into(), strays, pid, events, ending: None })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The pid and the executable of a descendant that has called CUDA and could not reach us.
    pub fn take_stray(&self) -> Option<(u32, String)> {
        self.strays.take()
    }

    /// Returns whether a signal has come that ends a process by default. One call gives either signals from before the
    /// program's end or signals from after it.
    pub fn take_interrupt(&mut self) -> bool {
        let mut was_interrupted = false;
        for event in self.events.try_iter() {
            match event {
                RelayEvent::Interrupt => was_interrupted = true,
                RelayEvent::Ended(ending) => {
                    HAS_DIED_OF_SIGINT.store(ending == Ending::Killed(SIGINT), Relaxed);
                    self.ending = Some(ending);
                    break;
                }
            }
        }
        was_interrupted
    }

    /// `None` while it runs, as of the last [`Self::take_interrupt`].
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }
}

/// A shell goes on with its loop after Ctrl-C unless its child has died of SIGINT, so that code is given by dying.
pub fn exit(code: u32) -> ! {
    witness::dismiss();
    if code == SIGINT.exit_code() && HAS_DIED_OF_SIGINT.load(Relaxed) {
        signals::take_default_action(libc::SIGINT);
    }
    std::process::exit(code.cast_signed())
}
