//! How the reports of `--kernels` and `--races` are counted when several processes or tests launch one kernel.

use crate::event::{Event, Process, ProcessId, Thread, ThreadId};
use crate::model::script::{CONTEXT, Script};
use crate::rules::{Options, Severity};
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::Message;
use cutrace_wire::race::{Race, RaceAccess, RaceAccessKind, RaceScope};
use cutrace_wire::test_phase::{PhaseKind, TestPhase};

const KERNEL: &str = "_Z4idlev";

fn bad_access(launch: u64) -> Message {
    Message::BadAccess(Box::new(BadAccess {
        launch,
        problem: Problem::StrayShared,
        kind: AccessKind::Write,
        address: 0x400,
        size: 4,
        block: [0; 3],
        thread: [0; 3],
        kernel: KERNEL.into(),
        offset: 0x70,
        is_from_library: false,
        code: 1,
        lines: Vec::new(),
    }))
}

/// A read and then a write. That is only a note within a warp, and a warning within a block.
fn race(launch: u64, scope: RaceScope) -> Message {
    let access = |kind| RaceAccess {
        kind,
        block: [0; 3],
        thread: [0; 3],
        offset: Some(0x70),
        is_volatile: Some(false),
        lines: Vec::new(),
    };
    Message::Race(Box::new(Race {
        launch,
        is_in_shared: true,
        address: 8,
        first: access(RaceAccessKind::Read),
        second: access(RaceAccessKind::Write),
        scope,
        is_by_several_lanes: false,
        reader_covers_writer: false,
        is_watched: false,
        kernel: KERNEL.into(),
        is_from_library: false,
        code: 1,
    }))
}

fn send(script: &mut Script, message: Message) {
    script.events.push(Event::Message(ThreadId(script.thread), message));
}

/// Makes the checked launch with this number, always from the same line. Two of its instructions then send `report`.
fn launch(script: &mut Script, number: u64, report: &Message) {
    let kernel = script.kernel(KERNEL, &[]);
    send(script.enter("cuLaunchKernel", &[]).with_stack(&[("app", 1)]), Message::Checking(number));
    script.exit(0, &[], vec![kernel]);
    send(script, report.clone());
    send(script, report.clone());
}

/// Thread 0 is in one process, and thread 1 in another.
fn two_processes() -> Script {
    let mut script = Script::new();
    let second = Process { pid: 2, executable: "app".into(), forked_from: None, inherited_driver: false };
    for event in &mut script.events {
        if let Event::Thread(Thread { process, tid: 1, .. }) = event {
            *process = ProcessId(1);
        }
    }
    script.events.insert(1, Event::Process(second));
    script.on(1).call("cuDevicePrimaryCtxRetain", &[("context", CONTEXT)]);
    script
}

/// The severity, the count and the number of processes of each finding.
fn tallies(script: &Script) -> Vec<(Severity, u64, usize)> {
    let results = script.analyze(Options::default());
    results.findings.in_order().iter().map(|it| (it.severity, it.count, it.processes.len())).collect()
}

#[test]
fn launches_with_one_number_in_two_processes_are_both_counted() {
    for (report, severity) in [(bad_access(1), Severity::Error), (race(1, RaceScope::Block), Severity::Warning)] {
        let mut script = two_processes();
        launch(script.on(0), 1, &report);
        launch(script.on(1), 1, &report);
        assert_eq!(tallies(&script), [(severity, 2, 2)]);
    }
}

#[test]
fn a_race_that_becomes_certain_keeps_its_earlier_processes() {
    let mut script = two_processes();
    launch(script.on(0), 1, &race(1, RaceScope::Warp));
    launch(script.on(1), 2, &race(2, RaceScope::Block));
    assert_eq!(tallies(&script), [(Severity::Warning, 2, 2)]);
}

#[test]
fn a_doubtful_race_is_a_note_in_every_test_that_has_it() {
    let mut script = Script::new();
    for (number, test) in [(1, "first"), (2, "second")] {
        let phase = TestPhase { kind: PhaseKind::Call, test: test.into(), fixture: String::new(), allowed: Vec::new() };
        send(&mut script, Message::TestPhase(Box::new(phase)));
        launch(&mut script, number, &race(number, RaceScope::Warp));
    }
    assert_eq!(tallies(&script), [(Severity::Note, 1, 1); 2]);
}
