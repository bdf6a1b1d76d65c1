//! Turns the model's observations into findings.

use super::evidence::{place, released, who_released};
use crate::frameworks::{self, Fix};
use crate::model::{AccessRole, Cause, Class, Doubt, Doubts, Fact, Object, Origin, ProcessView, QueuedAccess, Release};
use crate::rules::engine::{Certainty, FinishedCall, Graded};
use crate::rules::findings::{Finding, Findings, Key, Rule, Severity};
use crate::text::{Part, Phrase};
use cutrace_wire::api::{Effect, Side};
use std::hash::Hash;

/// Reports the observations that `select` takes: every note, and the first that is more than a note.
///
/// `select` gives what tells two mistakes at one place apart, and a way to build the finding. Returns whether there was
/// more than a note, since a note does not explain a call.
pub fn report<'a, D: Hash, B: FnOnce() -> Finding>(
    rule: &'static Rule,
    finished: FinishedCall<'a>,
    findings: &mut Findings,
    select: impl Fn(&'a Graded) -> Option<(D, B)>,
) -> bool {
    let mut explained = false;
    for observation in finished.observations {
        let Some((detail, build)) = select(observation) else { continue };
        let severity = observation.certainty.severity(rule);
        if severity != Severity::Note && std::mem::replace(&mut explained, true) {
            continue;
        }
        // One line of Python runs many operators on a tensor, and they all share its mistake.
        let stack = observation.site.stack;
        let line = is_about_block(&observation.fact).then(|| finished.view.catalog.users_python_line(stack));
        let key = Key::new(rule, (line.flatten().ok_or(stack), detail));
        findings.report(key.severity(severity), || with_grounds(build(), observation));
    }
    explained
}

fn is_about_block(fact: &Fact) -> bool {
    match fact {
        Fact::Dead { object, .. } => object.block.is_some(),
        Fact::Race(conflict) => conflict.object.block.is_some(),
        _ => matches!(fact, Fact::ReusedWhileInUse(_)),
    }
}

/// Adds why an observation is reported in spite of its doubts.
pub fn with_grounds(finding: Finding, observation: &Graded) -> Finding {
    if observation.after_fault {
        finding.note("the device faulted before this work was known to have finished")
    } else if observation.doubts == Doubts::of(&[Doubt::UntypedBlockAddress]) {
        finding.note("the kernel's parameter types are unknown, but it is given this address in the pool")
    } else if observation.certainty == Certainty::Likely {
        finding.note("the kernel's parameter types are unknown, but this argument has held a pointer before")
    } else {
        finding
    }
}

pub fn finding(rule: &'static Rule, observation: &Graded, statement: impl Into<Phrase>, label: &str) -> Finding {
    Finding::at(rule, observation.site, statement, label)
}

/// ``argument 1 of kernel `scale` ``, or `operand A`.
pub fn subject(origin: &Origin, view: ProcessView<'_>) -> Phrase {
    match origin {
        Origin::Operand(name, _) => format!("operand `{name}`").into(),
        Origin::Work { site, kernel, role, .. } => match role {
            AccessRole::Argument(word) => {
                let member = word.member.map(|offset| format!("offset {offset} in ")).unwrap_or_default();
                Phrase::from(format!("{member}argument {} of ", word.parameter))
                    + Part::Kernel(view.catalog.kernel_name(*kernel))
            }
            AccessRole::Operand { .. } => format!("an operand of {}", site.api.name).into(),
            AccessRole::Transfer(Side::Src, _) => format!("the source of {}", site.api.name).into(),
            AccessRole::Transfer(Side::Dst, _) => format!("the target of {}", site.api.name).into(),
        },
    }
}

/// Adds the earlier call through which the pointer came, if there is one.
pub fn with_origin(finding: Finding, origin: &Origin) -> Finding {
    match origin {
        Origin::Work { site, .. } if site.time != finding.site.time => finding.related("put in the graph here", *site),
        Origin::Operand(name, site) => finding.variant(name).related_all("put in the descriptor here", *site),
        _ => finding,
    }
}

/// Reports work that was given a dead object of a kind that is `wanted`.
pub fn report_dead(
    rule: &'static Rule,
    finished: FinishedCall<'_>,
    findings: &mut Findings,
    wanted: fn(&Object, Release) -> bool,
) -> bool {
    report(rule, finished, findings, |observation| {
        let Fact::Dead { origin, object, release } = &observation.fact else { return None };
        wanted(object, *release).then_some((release.site.stack, move || {
            let address = if let Origin::Work { address, .. } = origin { *address } else { object.address };
            let relation = match object.class {
                Class::Memory(_) => format!("points to {}", place(address, object)),
                Class::Handle(_) => format!("is {}", object.describe()),
            };
            let (subject, verb) = (subject(origin, finished.view), released(object));
            let statement = subject + format!(" {relation} that {}", who_released(object, *release));
            let is_replay = observation.site.api.effect == Effect::LaunchGraph;
            let fix = if is_replay { Fix::KeepForGraph } else { Fix::KeepForCall };
            let label = format!("{verb}{} here", if release.cause == Cause::Reset { " with its context" } else { "" });
            with_origin(finding(rule, observation, statement, "used here").created(object), origin)
                .related(label, release.site)
                .with_help(object.block.and_then(|block| frameworks::of_pool(block.pool).help(fix)))
                .after_release_of(object)
        }))
    })
}

/// `cudaMemset writes`, or `a kernel uses`.
pub fn action(access: &QueuedAccess) -> String {
    let call = access.captured().unwrap_or(access.site).api;
    let (actor, verb) = match access.region() {
        Some(_) => (call.name, if access.writes { "writes" } else { "reads" }),
        None => (if call.layer.is_library() { call.name } else { "a kernel" }, "uses"),
    };
    format!("{actor}{} {verb}", if access.captured().is_some() { " in a graph" } else { "" })
}

/// Adds where an access was queued, and where it was put in its graph.
pub fn with_access(finding: Finding, label: &str, access: &QueuedAccess) -> Finding {
    let finding = if access.site.time == finding.site.time { finding } else { finding.related(label, access.site) };
    finding.related_all("put in the graph here", access.captured())
}
