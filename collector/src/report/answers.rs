//! The parts of a live run's report that the Python package asks for.

use super::document::report::Report;
use super::finish::{Policy, TestName};
use crate::analysis::{LastingFault, Results};
use crate::rules::{Finding, FindingId, Findings, Severity};
use anstream::adapter::strip_str;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::mem::{replace, take};

/// The report that `run` would have with only these findings.
pub fn report_of(run: &mut Results, findings: Vec<Finding>, policy: &Policy) -> Report {
    let mut only = Findings::default();
    only.adopt(findings);
    let all = replace(&mut run.findings, only);
    let report = Report::new(std::slice::from_ref(run), policy);
    run.findings = all;
    report
}

fn copies(run: &Results, chosen: &FxHashSet<FindingId>) -> Vec<Finding> {
    run.findings.all().iter().filter(|finding| chosen.contains(&finding.id)).cloned().collect()
}

/// The findings without colours, and without the calls that the end of some process has cut off.
fn plain_text(report: &mut Report) -> String {
    report.interrupted.clear();
    strip_str(&report.render_findings()).to_string().trim_end().into()
}

/// The chosen findings as in the report's JSON, each with the `text` that a terminal would show.
pub fn findings(run: &mut Results, chosen: &FxHashSet<FindingId>, policy: &Policy) -> Vec<Value> {
    // A test that breaks a rule on purpose may want to see that it has.
    let mut report = report_of(run, copies(run, chosen), &Policy { ignores_markers: true, ..policy.clone() });
    let with_text = take(&mut report.findings).into_iter().map(|mut finding| {
        finding.consequence_of = None;
        let mut fields = json!(finding);
        fields["lead"] = json!(finding.place.stack.lead());
        report.findings = vec![finding];
        fields["text"] = plain_text(&mut report).into();
        fields
    });
    with_text.collect()
}

/// A failure for each phase of a test that has an error or a warning, and one for the findings outside all tests.
pub fn failures(run: &mut Results, chosen: &FxHashSet<FindingId>, policy: &Policy) -> Vec<Value> {
    let mut by_test = BTreeMap::<_, Vec<_>>::new();
    for finding in copies(run, chosen) {
        let test = finding.test(&run.catalog);
        by_test.entry(test.map(|test| TestName::from(test.phase))).or_default().push(finding);
    }
    let failures = by_test.into_iter().filter_map(|(test, findings)| {
        let mut report = report_of(run, findings, policy);
        let is_failure = report.findings.iter().any(|finding| finding.severity != Severity::Note);
        is_failure.then(|| json!({ "test": test, "text": plain_text(&mut report) }))
    });
    failures.collect()
}

/// Why the run is incomplete so far.
pub fn unchecked(run: &Results) -> Vec<String> {
    let notices = Report::new(std::slice::from_ref(run), &Policy::default()).notices.into_iter();
    notices.filter(|notice| notice.makes_incomplete).map(|notice| notice.text).collect()
}

pub fn fault(LastingFault { test, failed_calls }: LastingFault<'_>) -> Value {
    json!({ "test": test.map(TestName::from), "failed_calls": failed_calls })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Event, ThreadId};
    use crate::model::script::Script;
    use crate::rules::Options;
    use cutrace_wire::message::Message;
    use cutrace_wire::pool::{Pool, PoolChange, Refusal};
    use cutrace_wire::test_phase::{PhaseKind, TestPhase};

    const SEGMENT: u64 = 0x7000_0000_0000;

    fn test(script: &mut Script, name: &str, has_failed: bool, body: impl FnOnce(&mut Script) -> &mut Script) {
        let phase = TestPhase { kind: PhaseKind::Call, test: name.into(), fixture: String::new(), allowed: Vec::new() };
        script.events.push(Event::Message(ThreadId(0), Message::TestPhase(Box::new(phase))));
        body(script).events.push(Event::Message(ThreadId(0), Message::TestPhaseEnded { has_failed }));
    }

    #[test]
    fn running_out_of_memory_fails_neither_the_holder_nor_a_test_that_expects_it() {
        let mut script = Script::new();
        let refusal = Refusal { pool: Pool::PyTorch, size: 4096, device: Some(0), allocated: None, reserved: None };
        test(&mut script, "holder", false, |script| script.allocate(SEGMENT, 1 << 20).tensor(SEGMENT, 1 << 20));
        for (name, has_failed) in [("expects", false), ("fails", true), ("fails too", true)] {
            test(&mut script, name, has_failed, |script| script.pool(PoolChange::Refused(refusal)));
        }
        let mut run = script.analyze(Options::default());
        let all = run.findings.all().iter().map(|finding| finding.id).collect();
        let failures = failures(&mut run, &all, &Policy::default());
        assert_eq!(Vec::from_iter(failures.iter().map(|failure| &failure["test"]["id"])), ["fails", "fails too"]);
        assert!(failures[0]["text"].as_str().unwrap().contains("this line holds"));
    }
}
