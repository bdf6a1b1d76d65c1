use super::evidence::{DeadUse, dead_uses, place};
use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Nest, Scene};

pub static RULE: Rule = Rule {
    id: "use-after-free",
    severity: Severity::Error,
    summary: "Freed memory reaches a copy, a memset or another call",
    explanation: "\
The call was given a pointer into memory that had been freed or unmapped. CUDA carves small allocations out of larger \
blocks, so the call often succeeds, and reads or overwrites whatever is there by then.

A copy of zero bytes is silent, and so is an address that has been allocated again.",
    help: "free memory after its last use, and update every copy of the pointer when it is reallocated",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let DeadUse { argument, object, death } = dead_uses(nest, scene).next()?;
    findings.report(Key::of(&RULE, nest, death.site.stack), || {
        let place = place(argument.value, object);
        Finding::new(&RULE, nest, format!("on {place} that {} had already freed", death.site.api.name))
            .created(object)
            .related("freed here", death.site)
            .note(format!("the argument `{}` is {:#x}", argument.name, argument.value))
    })
}
