//! Makes cutrace stand in for the program: each signal reaches the program once, and cutrace stops when the program does.
//!
//! It has a thread of its own, so that it works while the rest of the collector is busy or stuck.

use super::signals::{self, Inbox, SignalSet, StopRequest};
use super::stat::Stat;
use super::watch::ending;
use super::witness::Witness;
use crate::event::Ending;
use crossbeam_channel::{Receiver, Sender};
use libc::{SI_KERNEL, SIGCHLD, SIGCONT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, c_int, signalfd_siginfo};
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, getpgid, getpgrp, getpid, getppid};
use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io};

/// A sender may signal the processes of a job one by one. A signal that the witness gets within this time is the same one.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(100);
/// How long the collector may go on after a SIGTERM that has found the program gone.
const LAST_WORK: Duration = Duration::from_secs(3);

const JOB_CONTROL_STOPS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// What a terminal sends to a whole process group.
const FROM_TERMINAL: [c_int; 6] = [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU];

/// What the relay tells the thread that waits for the program.
pub enum RelayEvent {
    /// A signal has come that ends a process by default.
    Interrupt,
    Ended(Ending),
}

struct HeldSignal {
    info: signalfd_siginfo,
    arrived: Instant,
    found_program_gone: bool,
}

struct Relay {
    inbox: Inbox,
    command: Vec<OsString>,
    program: u32,
    ended_at: Option<Instant>,
    has_left_group: bool,
    /// `None` once the witness has been killed. Every signal is then passed on.
    witness: Option<Witness>,
    /// When the witness last told of each signal.
    witnessed: FxHashMap<c_int, Instant>,
    held: VecDeque<HeldSignal>,
    give_up_at: Option<Instant>,
    events: Sender<RelayEvent>,
}

/// Starts `program`, whose words are `command`, and returns its pid. No other thread may have been started.
pub fn start(program: &mut Command, command: &[OsString]) -> io::Result<(u32, Receiver<RelayEvent>)> {
    SignalSet::all().block_only_these();
    // If SIGCHLD stayed ignored, the system would discard the program's status.
    signals::set_action(SIGCHLD, libc::SIG_DFL);
    let inbox = Inbox::open()?;
    let witness = Witness::start(command, true)
        .map_err(|error| io::Error::other(format!("cannot start the process that watches for its signals: {error}")))?;
    let early = Vec::from_iter(std::iter::from_fn(|| inbox.take()).filter(|info| !is_for_cutrace(info)));
    let program = program.spawn()?.id();
    let (events, receiver) = crossbeam_channel::unbounded();
    let relay = Relay {
        inbox,
        command: command.into(),
        program,
        ended_at: None,
        has_left_group: false,
        witness: Some(witness),
        witnessed: FxHashMap::default(),
        held: VecDeque::new(),
        give_up_at: None,
        events,
    };
    early.iter().for_each(|info| send(program as i32, info));
    std::thread::Builder::new().spawn(move || relay.run())?;
    Ok((program, receiver))
}

/// Whether the signal is about this process's own children, writes or use of the processor.
fn is_for_cutrace(info: &signalfd_siginfo) -> bool {
    match info.ssi_signo as c_int {
        SIGCHLD | libc::SIGXCPU => info.ssi_code > 0,
        _ => info.ssi_pid == std::process::id(),
    }
}

fn ends_by_default(signal: c_int) -> bool {
    !JOB_CONTROL_STOPS.contains(&signal) && ![SIGCHLD, SIGCONT, libc::SIGURG, libc::SIGWINCH].contains(&signal)
}

/// `target` is as for `kill`.
fn send(target: i32, info: &signalfd_siginfo) {
    // SAFETY: neither call touches memory. Only the relay waits for the program, so its pid has not been reused.
    unsafe {
        match info.ssi_code {
            libc::SI_QUEUE => {
                libc::sigqueue(target, info.ssi_signo as _, libc::sigval { sival_ptr: info.ssi_ptr as _ })
            }
            _ => libc::kill(target, info.ssi_signo as _),
        }
    };
}

/// Whether a thread of this stopped process has just sent SIGSTOP, as a shell's `suspend` does.
fn has_stopped_itself(pid: u32) -> bool {
    let sends_stop = |call: String| {
        let (words, stop) = (Vec::from_iter(call.split(' ')), format!("{SIGSTOP:#x}"));
        let calls = [(libc::SYS_kill, 2), (libc::SYS_tkill, 2), (libc::SYS_tgkill, 3)];
        calls.iter().any(|&(number, argument)| words[0] == number.to_string() && words.get(argument) == Some(&&*stop))
    };
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| fs::read_to_string(thread.path().join("syscall")).ok()).any(sends_stop)
}

impl Relay {
    fn run(mut self) {
        loop {
            let has_testimony = self.sleep();
            self.take_signals();
            self.reap();
            if has_testimony {
                self.ask_witness();
            }
            let now = Instant::now();
            if self.held.front().is_some_and(|signal| signal.arrived + SAME_SIGNAL_WITHIN <= now) {
                self.ask_witness();
                self.follow_program_out_of_group();
                while let Some(signal) = self.held.pop_front_if(|signal| signal.arrived + SAME_SIGNAL_WITHIN <= now) {
                    self.settle(&signal);
                }
            }
            if self.give_up_at.is_some_and(|at| at <= now) {
                drop(self.witness.take());
                signals::take_default_action(SIGTERM);
                // The first process of a container cannot signal itself.
                std::process::exit(128 + SIGTERM);
            }
        }
    }

    /// Returns whether the witness has something to tell.
    fn sleep(&self) -> bool {
        let due =
            self.held.front().map(|signal| signal.arrived + SAME_SIGNAL_WITHIN).into_iter().chain(self.give_up_at);
        let timeout = due.min().and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let mut sources = vec![PollFd::new(&self.inbox, PollFlags::IN)];
        sources.extend(self.witness.iter().map(|witness| PollFd::new(witness, PollFlags::IN)));
        let _ = poll(&mut sources, timeout.as_ref());
        sources.get(1).is_some_and(|witness| !witness.revents().is_empty())
    }

    fn take_signals(&mut self) {
        while let Some(info) = self.inbox.take() {
            let signal = info.ssi_signo as c_int;
            // As in the kernel, a stop and a continuation cancel each other while they are pending.
            let cancelled: &[c_int] = match signal {
                SIGCONT => &JOB_CONTROL_STOPS,
                _ if JOB_CONTROL_STOPS.contains(&signal) => &[SIGCONT],
                _ => &[],
            };
            self.held.retain(|held| !cancelled.contains(&(held.info.ssi_signo as c_int)));
            if is_for_cutrace(&info) || self.witness.as_ref().is_some_and(|witness| witness.pid == info.ssi_pid) {
                continue;
            }
            StopRequest::note(signal);
            if ends_by_default(signal) && !signals::is_ignored(signal) {
                let _ = self.events.send(RelayEvent::Interrupt);
            }
            self.held.push_back(HeldSignal {
                info,
                arrived: Instant::now(),
                found_program_gone: self.ended_at.is_some(),
            });
        }
    }

    fn ask_witness(&mut self) {
        match self.witness.as_mut().map(Witness::take_signals) {
            Some(Ok(signals)) => self.witnessed.extend(signals.into_iter().map(|signal| (signal, Instant::now()))),
            _ => self.witness = None,
        }
    }

    /// A program that has left our process group no longer gets the group's signals, so the witness must not either.
    fn follow_program_out_of_group(&mut self) {
        let has_left = || getpgid(Pid::from_raw(self.program as i32)).is_ok_and(|group| group != getpgrp());
        if self.ended_at.is_none() && !self.has_left_group && has_left() {
            self.has_left_group = true;
            drop(self.witness.take());
            self.witness = Witness::start(&self.command, false).ok();
            self.witnessed.clear();
        }
    }

    fn settle(&mut self, HeldSignal { info, arrived, found_program_gone }: &HeldSignal) {
        let (signal, program) = (info.ssi_signo as c_int, self.program as i32);
        let is_witnessed = self.witnessed.get(&signal).is_some_and(|at| *at + SAME_SIGNAL_WITHIN >= *arrived);
        // The program meant the signal for its parent. Without cutrace in between, that would be our parent.
        if let Some(parent) = getppid().filter(|_| info.ssi_pid == self.program && !is_witnessed) {
            return send(parent.as_raw_pid(), info);
        }
        if JOB_CONTROL_STOPS.contains(&signal) && Stat::of(self.program).is_none_or(|stat| stat.is_stopped()) {
            return self.stop(signal);
        }
        if let Some(ended_at) = self.ended_at {
            // A sender that came to the program first still wants the report.
            let has_ended_program = is_witnessed && ended_at + SAME_SIGNAL_WITHIN >= *arrived;
            if signal == SIGTERM && *found_program_gone && !has_ended_program {
                self.give_up_at.get_or_insert(Instant::now() + LAST_WORK);
            }
        } else if info.ssi_code == SI_KERNEL && FROM_TERMINAL.contains(&signal) {
            // Untraced, the program would lead this group in our place, and a leader that makes a group stays in it.
            if self.has_left_group && getpgrp() == getpid() {
                send(-program, info);
            }
        } else if !is_witnessed {
            send(program, info);
        }
    }

    /// Collects the program, the witness, and the orphans that have come to us.
    fn reap(&mut self) {
        loop {
            let mut status = 0;
            // SAFETY: `status` is valid.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED) };
            let status = ExitStatus::from_raw(status);
            match status.stopped_signal() {
                _ if pid <= 0 => return,
                _ if pid as u32 != self.program || self.ended_at.is_some() => {}
                // Whoever stops only the program from outside may want to ask `cutrace status` about it.
                Some(SIGSTOP) if !has_stopped_itself(self.program) => {}
                Some(signal) => self.stop(signal),
                None => {
                    // A signal to the group has come before the end that it caused.
                    self.take_signals();
                    self.ended_at = Some(Instant::now());
                    let _ = self.events.send(RelayEvent::Ended(ending(status)));
                }
            }
        }
    }

    /// Lets our parent, such as a shell, see the job stopped. It returns when cutrace or the program has been continued.
    fn stop(&mut self, signal: c_int) {
        if self.ended_at.is_none() {
            self.witness.take_if(|witness| witness.wake_us_with(self.program).is_err());
        }
        signals::take_default_action(signal);
        self.take_signals();
        self.ask_witness();
    }
}
