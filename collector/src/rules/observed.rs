//! Turns the model's observations into findings.

use super::evidence::place;
use super::finding::Key;
use super::{Finding, Findings, Rule, Severity};
use crate::model::{AccessRole, Cause, Certainty, Class, Death, Fact, Nest, Object, Observation, Origin, Scene, Touch};
use cutrace_wire::api::Side;
use std::hash::Hash;

/// Reports the observations that `select` takes: every note, and the first that is more than a note.
///
/// `select` gives what tells two mistakes at one place apart, and a way to build the finding. Returns `Some` if there was
/// more than a note, since a note does not explain a call.
pub fn report<'a, D: Hash, B: FnOnce() -> Finding>(
    rule: &'static Rule,
    nest: &'a Nest,
    findings: &mut Findings,
    select: impl Fn(&'a Observation) -> Option<(D, B)>,
) -> Option<()> {
    let mut explained = None;
    for observation in nest.observations() {
        let Some((detail, build)) = select(observation) else { continue };
        let severity = match observation.certainty {
            Certainty::Certain => rule.severity,
            Certainty::Likely => rule.severity.max(Severity::Warning),
            Certainty::Possible | Certainty::OnFault => Severity::Note,
        };
        if severity == Severity::Note || explained.replace(()).is_none() {
            findings.report(Key::new(rule, (observation.site.stack, detail)).severity(severity), || match observation
                .certainty
            {
                _ if observation.after_fault => {
                    build().note("the device faulted before this work was known to have finished")
                }
                Certainty::Likely => build().note("the kernel has no types; this argument has held a pointer before"),
                _ => build(),
            });
        }
    }
    explained
}

pub fn finding(rule: &'static Rule, observation: &Observation, statement: String, label: &str) -> Finding {
    Finding::at(rule, observation.site, statement, label.into())
}

/// ``argument 1 of kernel `scale` ``, or `operand A`.
pub fn subject(origin: &Origin, scene: Scene<'_>) -> String {
    let (work, access) = match origin {
        Origin::Operand(name, _) => return format!("operand `{name}`"),
        Origin::Work(work, index) => (work, &work.accesses[*index]),
    };
    match access.role {
        AccessRole::Argument(word) => {
            let member = word.member.map(|offset| format!("offset {offset} in ")).unwrap_or_default();
            format!("{member}argument {} of kernel `{}`", word.parameter, scene.catalog.kernel_name(work.kernel))
        }
        AccessRole::Operand { .. } => format!("an operand of {}", work.site.api.name),
        AccessRole::Transfer(Side::Src, _) => format!("the source of {}", work.site.api.name),
        AccessRole::Transfer(Side::Dst, _) => format!("the target of {}", work.site.api.name),
    }
}

/// Adds the earlier call through which the pointer came, if there is one.
pub fn with_origin(finding: Finding, origin: &Origin) -> Finding {
    match origin {
        Origin::Work(work, _) if work.site.time != finding.site.time => {
            finding.related("put in the graph here", work.site)
        }
        Origin::Operand(_, Some(site)) => finding.related("put in the descriptor here", *site),
        _ => finding,
    }
}

/// Reports work that was given a dead object of a kind that is `wanted`.
pub fn report_dead(
    rule: &'static Rule,
    nest: &Nest,
    scene: Scene<'_>,
    findings: &mut Findings,
    wanted: fn(&Object, Death) -> bool,
) -> Option<()> {
    report(rule, nest, findings, |observation| {
        let Fact::Dead { origin, object, death } = &observation.fact else { return None };
        wanted(object, *death).then_some((death.site.stack, move || {
            let address =
                if let Origin::Work(work, index) = origin { work.accesses[*index].address } else { object.address };
            let (relation, verb) = match object.class {
                Class::Memory(_) => (format!("points to {}", place(address, object)), "freed"),
                Class::Handle(_) => (format!("is {}", object.describe()), "destroyed"),
            };
            let statement =
                format!("{} {relation} that {} had already {verb}", subject(origin, scene), death.site.api.name);
            let label = format!("{verb}{} here", if death.cause == Cause::Reset { " with its context" } else { "" });
            with_origin(finding(rule, observation, statement, "used here").created(object), origin)
                .related(label, death.site)
        }))
    })
}

/// `cudaMemset writes`, or `a kernel uses`.
pub fn action(touch: &Touch) -> String {
    let call = touch.captured.unwrap_or(touch.site).api;
    let (actor, verb) = match touch.region {
        Some(_) => (call.name, if touch.writes { "writes" } else { "reads" }),
        None => (if call.layer.is_library() { call.name } else { "a kernel" }, "uses"),
    };
    format!("{actor}{} {verb}", if touch.captured.is_some() { " in a graph" } else { "" })
}

/// Adds where an access was queued, and where it was put in its graph.
pub fn with_touch(finding: Finding, label: &str, touch: &Touch) -> Finding {
    let finding = if touch.site.time == finding.site.time { finding } else { finding.related(label, touch.site) };
    touch.captured.into_iter().fold(finding, |finding, site| finding.related("put in the graph here", site))
}
