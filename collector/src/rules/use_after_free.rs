use super::evidence::{DeadUse, dead_uses, place};
use super::finding::Key;
use super::observed::report_dead;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Cause, Class, Nest, Scene};

pub static RULE: Rule = Rule {
    id: "use-after-free",
    severity: Severity::Error,
    summary: "Freed memory reaches a copy, a memset, a kernel argument, a library operand or a graph replay",
    explanation: "\
The call was given a pointer into memory that had been freed or unmapped. CUDA carves small allocations out of larger \
blocks, so the call often succeeds, and reads or overwrites whatever is there by then.

A kernel's mangled name says which of its parameters are pointers, and debug information where those in a struct are. \
With a plain C name and no debug information, it is a warning if that parameter has held a pointer before, and otherwise a note. \
These are notes that appear only if the device then faults: an address in a struct's array or in a struct of unknown layout, \
one that is also the end of another argument's allocation, and a graph's pointer whose address has been allocated again.

A member of a struct counts even if the kernel does not use it; setting it to null avoids that. Integers and copies of zero bytes are silent.",
    help: "free memory after its last use, and update every copy of the pointer when it is reallocated",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let Some(DeadUse { argument, object, death }) = dead_uses(nest, scene).next() else {
        return report_dead(&RULE, nest, scene, findings, |object, death| {
            matches!(object.class, Class::Memory(_)) && death.cause != Cause::Reset
        });
    };
    findings.report(Key::of(&RULE, nest, death.site.stack), || {
        let place = place(argument.value, object);
        Finding::new(&RULE, nest, format!("on {place} that {} had already freed", death.site.api.name))
            .created(object)
            .related("freed here", death.site)
            .note(format!("the argument `{}` is {:#x}", argument.name, argument.value))
    })
}
