//! What the model may still say once records have been lost, or once it has had to forget something.

use super::checked_launches::MAX_LAUNCHES;
use super::script::{Script, model_after};
use super::site::Seq;
use crate::event::{Event, ProcessId, ThreadId};
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::{DeviceAssertion, Message};

const BUFFER: u64 = 0x7000_0000;
const LOSS: Event = Event::Loss(ProcessId(0), 1);
const ILLEGAL_ADDRESS: u32 = 700;

fn message(message: Message) -> Event {
    Event::Message(ThreadId(0), message)
}

#[test]
fn nothing_is_said_about_objects_after_a_loss() {
    let mut script = Script::new();
    script.allocate(BUFFER, 100).free(BUFFER).events.push(LOSS);
    assert!(script.memset(BUFFER, 100).findings().is_empty());
}

#[test]
fn an_allocation_from_before_a_loss_is_not_taken_to_be_there_still() {
    let mut script = Script::new();
    let is_there = |script: &Script| {
        model_after(&script.events).view(ProcessId(0)).unwrap().memory_at(BUFFER, Seq(u64::MAX)).is_some()
    };
    assert!(is_there(script.allocate(BUFFER, 100)));
    script.events.push(LOSS);
    assert!(!is_there(script.free(BUFFER)));
}

#[test]
fn a_fault_keeps_its_suspect_through_a_later_loss() {
    let mut script = Script::new();
    script.launch("scale", 0, &[]).fail("cuCtxSynchronize", &[], ILLEGAL_ADDRESS).events.push(LOSS);
    script.fail("cuCtxSynchronize", &[], ILLEGAL_ADDRESS).events.push(Event::FailedAssertions(ProcessId(0), 0));
    let results = script.analyze(Default::default());
    let [finding] = results.findings.in_order()[..] else { panic!("not one finding") };
    assert_eq!((finding.rule.id, finding.site.api.name), ("kernel-fault", "cuLaunchKernel"));
}

#[test]
fn an_assertion_that_failed_before_a_loss_is_reported() {
    let (file, function, text) = ("gather.cu".into(), "gather".into(), "index < size".into());
    let assertion = DeviceAssertion { file, line: 1, function, block: [0; 3], thread: [0; 3], text };
    let mut script = Script::new();
    script.call("cuInit", &[]).events.extend([message(Message::DeviceAssertion(assertion)), LOSS]);
    assert_eq!(script.findings(), ["kernel-fault"]);
}

#[test]
fn a_report_from_a_forgotten_launch_makes_the_run_incomplete() {
    let mut script = Script::new();
    for number in 1..=MAX_LAUNCHES as u64 + 1 {
        script.enter("cuLaunchKernel", &[]).events.push(message(Message::Checking(number)));
        script.exit(0, &[], Vec::new());
    }
    let has_passed_bound = |script: &Script| {
        model_after(&script.events).view(ProcessId(0)).unwrap().process.device.all_passed_bounds().count() > 0
    };
    assert!(!has_passed_bound(&script));
    let access = BadAccess {
        launch: 1,
        problem: Problem::Stray,
        kind: AccessKind::Atomic,
        address: BUFFER,
        size: 4,
        block: [0; 3],
        thread: [0; 3],
        kernel: String::new(),
        offset: 0,
        is_from_library: false,
        code: 0,
        lines: Vec::new(),
    };
    script.events.push(message(Message::BadAccess(access.into())));
    assert!(has_passed_bound(&script));
}
