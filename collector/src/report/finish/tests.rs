//! Tests of how findings are lowered, merged and linked to their causes.

use super::{Policy, finish, mistakes};
use crate::model::script::Script;
use crate::report::Report;
use crate::report::suppressions::{Entry, Suppressions};
use crate::rules::{self, Options, Severity};
use proptest::prelude::*;

const A: u64 = 0x7000_0000;
const LIBRARY: &str = "libcufft.so.12";

/// A library allocates and frees a buffer. Then each of these modules frees it again, from the line that is given with it.
fn freed_again(callers: &[(&str, u64)]) -> Script {
    let mut script = Script::new();
    script.allocate(A, 8).with_stack(&[(LIBRARY, 100), ("app", 1)]).free(A).with_stack(&[(LIBRARY, 101), ("app", 1)]);
    for caller in callers {
        script.fail("cuMemFree_v2", &[("pointer", A)], 1).with_stack(&[*caller, ("app", 1)]);
    }
    script
}

#[test]
fn a_finding_whose_cause_has_become_a_note_stands_by_itself() {
    let runs = [freed_again(&[(LIBRARY, 1), ("app", 2)]).analyze(Options::default())];
    for (with_notes, severities) in [(false, &["error"][..]), (true, &["note", "error"])] {
        let findings = finish(&runs, &Policy { with_notes, ..Policy::default() }).findings;
        assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.severity.name())), severities);
        assert!(findings.iter().all(|finding| finding.consequence_of.is_none()));
    }
}

#[test]
fn kernels_whose_names_differ_only_in_digits_are_not_merged() {
    let run = |kernel| {
        let mut script = Script::new();
        script.allocate(A, 8).free(A).launch(kernel, 0, &[A]).analyze(Options::default())
    };
    let count = |kernels: [&'static str; 2]| finish(&kernels.map(run), &Policy::default()).findings.len();
    assert_eq!((count(["_Z7float16Pf", "_Z7float32Pf"]), count(["_Z7float16Pf"; 2])), (2, 1));
}

/// A finding's caller, its line, its rule, its severity, and the position of its cause.
type Plan = (&'static str, u64, usize, Severity, Option<usize>);

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let severity = prop::sample::select(vec![Severity::Error, Severity::Warning, Severity::Note]);
    let caller = prop::sample::select(vec!["app", "libvendor.so", LIBRARY]);
    prop::collection::vec((caller, 0..4u64, 0..3usize, severity, prop::option::of(0..12usize)), 1..12)
}

proptest! {
    /// Causes may point anywhere, as in a damaged trace: at a note, at the finding itself, or round in a circle.
    #[test]
    fn finishing_ends_and_shows_each_finding_once(
        runs in prop::collection::vec(plans(), 1..3),
        with_notes: bool,
        suppresses: bool,
        allowed in 0..6usize,
        denied in 0..6usize,
    ) {
        let runs = Vec::from_iter(runs.iter().map(|plans| {
            let callers = Vec::from_iter(plans.iter().map(|plan| (plan.0, plan.1)));
            let mut results = freed_again(&callers).analyze(Options::default());
            let ids = Vec::from_iter(results.findings.all().iter().map(|finding| finding.id));
            for (finding, &(.., rule, severity, cause)) in results.findings.all_mut().iter_mut().zip(plans) {
                (finding.rule, finding.severity) = (rules::RULES[rule], severity);
                finding.cause = cause.map(|at| ids[at % ids.len()]);
            }
            results
        }));
        let mut policy = Policy { with_notes, ..Policy::default() };
        (policy.allowed, policy.denied) = (vec![rules::RULES[allowed]], vec![rules::RULES[denied]]);
        if suppresses {
            policy.suppressions = Suppressions::new(&[Entry { module: Some("libvendor.so".into()), ..Entry::default() }]).unwrap();
        }
        let findings = finish(&runs, &policy).findings;
        for finding in &findings {
            let chain = std::iter::successors(finding.consequence_of, |at| findings[*at].consequence_of);
            let chain = Vec::from_iter(chain.take(findings.len()));
            prop_assert!(chain.len() < findings.len(), "the causes form a circle");
            prop_assert!(chain.iter().all(|at| findings[*at].severity != Severity::Note));
        }
        let shown: usize = mistakes(&findings).iter().map(|mistake| 1 + mistake.consequences.len()).sum();
        prop_assert_eq!(shown, findings.len());
        prop_assert!(Report::new(&runs, &policy).last_line().contains(" calls"));
    }
}
