//! Merges the findings that are one mistake, which only their resolved stacks can show.

use super::finding::Finding;
use crate::frameworks;
use crate::report::stacks::{Frame, Stack};
use crate::rules::{API_ERROR, Severity};
use cutrace_wire::libraries::LibraryRole;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Whether it is a failure that a library expects, such as a probe for a function that the driver lacks. That is the same
/// failure from each of the library's call sites, and under each of the user's lines.
fn is_expected_by_library(finding: &Finding) -> bool {
    finding.severity == Severity::Note && finding.rule == API_ERROR.id && finding.library.is_some()
}

fn is_xla(frame: &Frame) -> bool {
    let framework = frame.module.as_deref().and_then(|module| frameworks::of_library(module, LibraryRole::OwnKernels));
    framework.is_some_and(|framework| framework.orders_own_streams)
}

/// JAX reaches a compiled function by one way at its first call, and by another at the rest. So only the user's frames count there.
fn telling_frames(stack: &Stack, is_jitted: bool) -> impl Iterator<Item = &Frame> {
    let has_lines = is_jitted && stack.frames().iter().any(Frame::is_users_python);
    stack.frames().iter().filter(move |frame| !has_lines || frame.is_users_python() || stack.lead() == Some(frame))
}

/// What the repeats of one mistake have in common: their lines, wherever the compiler put the code, and whatever
/// sizes each rank has.
fn identity(finding: &Finding) -> impl Hash + Eq {
    let places = [&finding.place].into_iter().chain(finding.related.iter().map(|related| &related.place));
    let stacks = places.map(|place| &place.stack);
    let is_jitted = stacks.clone().flat_map(Stack::frames).any(is_xla);
    let lines =
        || Vec::from_iter(stacks.map(|stack| Vec::from_iter(telling_frames(stack, is_jitted).map(Frame::identity))));
    let origin = if is_expected_by_library(finding) { Err(&finding.library) } else { Ok(lines()) };
    (finding.rule, finding.severity, finding.place.call, &finding.kernel, finding.variant, origin)
}

/// A merged finding has the id of the first of its repeats, and causes go by those ids.
pub fn merge_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut firsts, mut of_other_tests) = (FxHashMap::default(), FxHashMap::default());
    let ids = findings.iter().map(|finding| {
        // A hang's severity changes after it has been reported.
        let mistake = of_other_tests.entry((finding.repeat_of.unwrap_or(finding.id), finding.severity));
        (finding.id, *mistake.or_insert_with(|| *firsts.entry(identity(finding)).or_insert(finding.id)))
    });
    let merged_ids: FxHashMap<_, _> = ids.collect();
    drop(firsts);
    let (mut merged, mut positions) = (Vec::<Finding>::new(), FxHashMap::default());
    for mut finding in findings {
        finding.cause = finding.cause.and_then(|cause| merged_ids.get(&cause).copied());
        let at = *positions.entry(merged_ids[&finding.id]).or_insert(merged.len());
        let Some(first) = merged.get_mut(at) else {
            merged.push(finding);
            continue;
        };
        // A cause has to be that of every repeat.
        if first.cause != finding.cause {
            first.cause = None;
        }
        if is_expected_by_library(&finding) {
            first.other_leads.extend(finding.place.stack.lead().cloned());
        }
        first.count += finding.count;
        first.ranks.extend(finding.ranks);
        first.tests.extend(finding.tests);
        first.processes.extend(finding.processes);
    }
    merged
}
