use super::finding::Key;
use super::observed::{self, finding, subject, with_origin};
use super::{Findings, Rule, Severity, Stateless};
use crate::model::{Certainty, Fact, Nest, Observation, Scene};

pub static RULE: Rule = Rule {
    id: "host-pointer-argument",
    severity: Severity::Error,
    summary: "A kernel's pointer parameter holds ordinary host memory",
    explanation: "\
The argument, or a member of a struct that is passed by value, points to memory from malloc, new, the stack or a global. \
The kernel faults when it follows that pointer, and a later call reports an illegal memory access. A reference parameter \
is a pointer too.

A struct often holds a host pointer that its kernels never touch, so a member is reported only once the device has faulted. \
It is a note on a device that can read pageable memory. Pinned, registered and managed memory are fine, and so are integers.",
    help: "pass the device's copy of the data, or allocate it with cudaMallocManaged",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let select = |observation| select(observation, scene);
    if !scene.process.activity.reads_pageable {
        return observed::report(&RULE, nest, findings, select);
    }
    let sure = nest.observations().filter(|observation| observation.certainty <= Certainty::Likely);
    for (_, build) in sure.filter_map(select) {
        let key = Key::of(&RULE, nest, ()).severity(Severity::Note);
        findings.report(key, || build().note("this device can read pageable memory, but others cannot"));
    }
    None
}

fn select<'a>(observation: &'a Observation, scene: Scene<'a>) -> Option<((), impl FnOnce() -> super::Finding + 'a)> {
    let Fact::Host { origin, address } = &observation.fact else { return None };
    // Most untyped words that look like host addresses are sizes.
    let is_stand_in = scene.process.activity.variables.contains_key(address);
    (observation.certainty != Certainty::Possible && !is_stand_in).then_some(((), move || {
        let statement = format!("{} points to ordinary host memory", subject(origin, scene));
        with_origin(finding(&RULE, observation, statement, "launched here"), origin)
            .note(format!("the pointer is {address:#x}"))
    }))
}
