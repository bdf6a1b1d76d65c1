//! When a pool's refusal is the program's end, and whose fault it is.

use super::{labels, notes};
use crate::event::Ending;
use crate::model::script::Script;
use crate::rules::{Finding, Options};
use cutrace_wire::pool::{Pool, PoolChange, Refusal};

const SEGMENT: u64 = 0x7000_0000;
const MIB: u64 = 1 << 20;

/// A small tensor, a large one and a dropped one, in two segments.
fn with_tensors() -> Script {
    let mut script = Script::new();
    script
        .allocate(SEGMENT, 9 * MIB)
        .allocate(SEGMENT + 9 * MIB, 11 * MIB)
        .tensor(SEGMENT, MIB)
        .tensor(SEGMENT + MIB, 8 * MIB);
    script.tensor(SEGMENT + 9 * MIB, 10 * MIB).drop_tensor(SEGMENT + 9 * MIB);
    script.ending = Ending::Exited(1);
    script
}

impl Script {
    fn refuse(&mut self, size: u64) -> &mut Self {
        let (allocated, reserved) = (Some(9 * MIB), Some(20 * MIB));
        self.pool(PoolChange::Refused(Refusal { pool: Pool::PyTorch, size, device: Some(0), allocated, reserved }))
    }

    fn first_finding(&self) -> Finding {
        self.analyze(Options::default()).findings.in_order()[0].clone()
    }
}

#[test]
fn the_largest_holder_is_blamed_and_not_the_request() {
    let finding = with_tensors().refuse(2 * MIB).first_finding();
    assert_eq!(
        finding.message.to_string(),
        "PyTorch could not allocate 2.0 MiB, and this line holds 8.0 MiB in 1 tensor"
    );
    assert_eq!(labels(&finding), ["the request that was refused", "holds 1.0 MiB in 1 tensor"]);
    assert_eq!(notes(&finding)[0], "the pool had 9.0 MiB in use, and 11.0 MiB reserved but free");
}

#[test]
fn a_request_for_more_than_is_held_is_blamed_itself() {
    assert_eq!(with_tensors().refuse(100 * MIB).first_finding().label.to_string(), "asked for here");
}

#[test]
fn a_refusal_is_an_error_only_if_the_program_fails_of_it() {
    assert_eq!(with_tensors().refuse(2 * MIB).findings(), ["out-of-memory"]);
    assert_eq!(with_tensors().refuse(2 * MIB).on(1).tensor(SEGMENT + 9 * MIB, 8).findings(), ["out-of-memory"]);
    assert_eq!(with_tensors().refuse(2 * MIB).tensor(SEGMENT + 9 * MIB, 8).findings(), ["note:out-of-memory"]);
    let mut script = with_tensors();
    script.ending = Ending::Exited(0);
    assert_eq!(script.refuse(2 * MIB).findings(), ["note:out-of-memory"]);
}

#[test]
fn the_pools_own_failed_allocation_is_no_second_mistake() {
    let mut script = with_tensors();
    script.fail("cuMemAlloc_v2", &[("size", 2 * MIB)], 2).with_stack(&[("libc10_cuda.so", 1)]).refuse(2 * MIB);
    assert_eq!(script.findings(), ["out-of-memory", "note:api-error"]);
}

#[test]
fn any_other_failed_allocation_lists_the_holders_without_their_segment() {
    let mut script = with_tensors();
    script.allocate(0x8000_0000, 2 * MIB).fail("cuMemAlloc_v2", &[("size", 4 * MIB)], 2);
    assert_eq!(script.findings(), ["api-error"]);
    let holders = ["holds 8.0 MiB in 1 tensor", "holds 2.0 MiB in 1 allocation", "holds 1.0 MiB in 1 tensor"];
    assert_eq!(labels(&script.first_finding()), holders);
}

/// Four segments of 20 MiB, each with one tensor of this size.
fn with_each_segment_holding(bytes: u64) -> Script {
    let mut script = Script::new();
    for segment in (0..4).map(|at| SEGMENT + at * 20 * MIB) {
        script.allocate(segment, 20 * MIB).tensor(segment, bytes).with_stack(&[("app", 1)]);
    }
    script.ending = Ending::Exited(1);
    script
}

#[test]
fn much_free_memory_in_pinned_segments_is_fragmentation() {
    let finding = with_each_segment_holding(MIB).refuse(30 * MIB).first_finding();
    let message = "PyTorch could not allocate 30.0 MiB because of fragmentation: 76.0 MiB is free, but in 4 segments";
    assert!(finding.message.to_string().starts_with(message), "{}", finding.message);
    assert!(finding.label.to_string().starts_with("pins ") && finding.help.contains("expandable_segments"));
}

#[test]
fn a_little_of_it_is_only_a_second_cause_and_less_is_none() {
    let with_notes = |held, request| {
        let finding = with_each_segment_holding(held).refuse(request).first_finding();
        (finding.label.to_string(), notes(&finding).iter().any(|note| note.contains("expandable_segments")))
    };
    assert_eq!(with_notes(18 * MIB, 4 * MIB), ("holds the most".into(), true));
    assert_eq!(with_notes(20 * MIB - 4096, 8192), ("holds the most".into(), false));
    assert_eq!(with_notes(MIB, 1000 * MIB), ("asked for here".into(), false));
}
