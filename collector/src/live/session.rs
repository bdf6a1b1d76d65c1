//! A live session: ingest on this thread, checking and storing on a second, symbols on a third.

use super::catch_up::{Progress, Stage};
use super::consumer::check_and_store;
use super::hung_job::HungJob;
use super::program::{MainProgram, ProgramState};
use super::questions::{Answerer, Question};
use super::server::Server;
use super::supervisor::{StatusRequest, Supervisor};
use crate::analysis::Results;
use crate::event::{self, Event, ProcessId};
use crate::ingest::Ingest;
use crate::report::Policy;
use crate::trace::TraceFile;
use crate::{rules, symbols};
use std::fs::File;
use std::io;
use std::time::{Duration, Instant, SystemTime};

/// A collector that spins nearly doubles the cost of writing to the rings, so it sleeps between rounds.
const BUSY_SLEEP: Duration = Duration::from_micros(500);
const IDLE_SLEEP: Duration = Duration::from_millis(4);
const QUEUED_BATCHES: usize = 32;

/// Runs to the session's end. The checks go on when the trace cannot be written, and the second result says so.
pub fn run(
    server: &mut Server,
    (program, program_pid): (&mut dyn MainProgram, u32),
    (options, policy): (rules::Options, &Policy),
    trace: TraceFile,
    progress: &Progress,
) -> (Results, io::Result<File>) {
    server.program_pid = Some(program_pid);
    server.start_heartbeat();
    let (sink, batches) = crossbeam_channel::bounded(QUEUED_BATCHES);
    let (requests, symbolizer) = symbols::queue();
    let mut ingest = Ingest::new(server.clock, sink.clone(), requests);
    ingest.emit(Event::Session(event::Session {
        cutrace_version: env!("CARGO_PKG_VERSION").into(),
        start_unix_ns: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64),
        options: options.names().into_iter().chain(server.settings.session_options()).collect(),
    }));
    ingest.emit(Event::Host(crate::os::host_name()));
    // A panic on this thread is ignored, since it costs the symbols and nothing else.
    let symbolizer = std::thread::spawn(move || symbolizer.run(&sink));
    let hang_timeout = server.settings.hang_timeout;
    let (hung, hangs) = crossbeam_channel::bounded(1);
    let is_for_pytest = server.is_for_pytest;
    let supervisor =
        Supervisor { policy, program_pid, is_for_pytest, hang_timeout, status_requests: listen_for_status(), hung };
    let (asked, answerer) = Answerer::new(policy, server.taken.clone());
    std::thread::scope(|scope| {
        let supervisor = &supervisor;
        let checker = scope.spawn(move || check_and_store(&batches, options, trace, progress, supervisor, answerer));
        collect(server, program, ingest, supervisor, &hangs, &asked);
        progress.enter(Stage::Symbols);
        let _ = symbolizer.join();
        progress.enter(Stage::Checking);
        checker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Returns the requests that `cutrace status` will make. A run goes on without them if it cannot listen.
fn listen_for_status() -> crossbeam_channel::Receiver<StatusRequest> {
    let (sender, requests) = crossbeam_channel::bounded(1);
    let ask = move || {
        let (request, answer) = crossbeam_channel::bounded(1);
        sender.send(request).ok()?;
        answer.recv().ok()
    };
    if let Err(error) = crate::os::status_socket::serve(ask) {
        tracing::warn!(%error, "cannot listen for `cutrace status`");
    }
    requests
}

fn collect(
    server: &mut Server,
    program: &mut dyn MainProgram,
    mut ingest: Ingest,
    supervisor: &Supervisor<'_>,
    hangs: &crossbeam_channel::Receiver<Vec<ProcessId>>,
    asked: &crossbeam_channel::Sender<Question>,
) {
    let (mut sleep, mut last_probe, mut hung_job) = (BUSY_SLEEP, Instant::now(), None);
    loop {
        let began = Instant::now();
        let state = program.poll(server);
        if matches!(state, ProgramState::StopTracing) {
            server.stop_following();
        }
        let ended = server.ended();
        // Only a round that begins after a question has all that came before it.
        let questions = std::mem::take(&mut server.questions);
        ingest.begin_round();
        server.accept_handshakes(&mut ingest);
        let active = ingest.finish_round(&ended);
        server.remove_ended(&ended);
        for question in questions {
            let _ = asked.send(question);
            ingest.send_barriers();
        }
        if supervisor.wants_probes(began.duration_since(last_probe)) {
            last_probe = began;
            ingest.probe();
        }
        hung_job = hung_job.or_else(|| HungJob::new(hangs.try_recv().ok()?, server, &mut ingest));
        if let Some(job) = &hung_job {
            job.end(server, program.job());
        }
        match state {
            ProgramState::Ended | ProgramState::StopTracing if server.running().is_empty() => {
                server.listener.close();
                program.add_untraced(server, &mut ingest);
                ingest.finish_round(&[]);
                return;
            }
            _ => sleep = if active { BUSY_SLEEP } else { IDLE_SLEEP.min(sleep + BUSY_SLEEP / 8) },
        }
        if server.questions.is_empty() {
            server.listener.sleep(sleep.saturating_sub(began.elapsed()));
        }
    }
}
