use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{DeadUse, dead_uses, place, released, who_released};
use super::support::kernel_access::{self, WithKernels, at_offset, is_by_library};
use super::support::observed::report_dead;
use crate::frameworks::{self, Fix};
use crate::model::{Cause, Class, KernelAccess, Object, ProcessView, Target};
use cutrace_wire::kernel_check::Problem;

pub static RULE: Rule = Rule {
    id: "use-after-free",
    severity: Severity::Error,
    summary: "Freed memory is given to a copy, a memset, a kernel, a cuBLAS or cuSPARSE operation, or a graph launch",
    explanation: "\
The call was given a pointer into memory that had been freed or unmapped. CUDA carves small allocations out of larger \
blocks, so the call often succeeds, and reads or overwrites whatever is there by then.

A kernel's mangled name says which of its parameters are pointers, and debug information where those in a struct are. \
With a plain C name and no debug information, it is a warning if that parameter has held a pointer before, and otherwise a note. \
Some cases are too uncertain to report unless the device then faults, and are notes even then: an address in an array inside a \
struct, one in a struct of unknown layout, one that is also the end of another argument's allocation, and a graph's pointer \
whose address has been allocated again.

A tensor or an array that has been dropped counts as freed, until its pool hands the bytes out again. A graph keeps the \
identity of the blocks that it captured, so replaying it after one is dropped is reported even if another has that address \
by then. Blocks of a graph's private pool are exempt. CuPy has no such pool, so a temporary that it allocates during a capture \
is a note until a later array has its bytes.

A member of a struct counts even if the kernel does not use it; setting it to null avoids that. Integer parameters and copies of zero bytes are never reported.

With --kernels, the access itself is reported, however the kernel came by the pointer. It is a note in NVIDIA's and a \
framework's own kernels.",
    help: "free memory after its last use, and update every copy of the pointer when it is reallocated",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(WithKernels(judge, judge_access))
}

fn judge_access(found: &KernelAccess, view: ProcessView<'_>, findings: &mut Findings) {
    let Target::Freed(object @ Object { release: Some(release), .. }) = found.target else { return };
    // Libraries read ahead, and drop their temporaries before the launch when the stream's order makes that safe.
    let is_harmless = found.access.problem != Problem::Unmapped && is_by_library(found, view);
    let place = || format!("{} that {}", at_offset(&found.access, &object), who_released(&object, release));
    kernel_access::report((&RULE, RULE.severity.unless(is_harmless)), found, view, findings, place, |finding| {
        finding
            .after_release_of(&object)
            .created(&object)
            .related(format!("{} here", released(&object)), release.site)
            .with_help(object.block.and_then(|block| frameworks::of_pool(block.pool).help(Fix::KeepForCall)))
    });
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let Some(DeadUse { argument, object, release }) = dead_uses(tree, view).next() else {
        return report_dead(&RULE, finished, findings, |object, release| {
            matches!(object.class, Class::Memory(_)) && release.cause != Cause::Reset
        });
    };
    findings.report(Key::of(&RULE, tree, release.site.stack), || {
        let place = place(argument.value, object);
        Finding::new(&RULE, tree, format!("on {place} that {}", who_released(object, release)))
            .after_release_of(object)
            .created(object)
            .related(format!("{} here", released(object)), release.site)
            .with_help(object.block.and_then(|block| frameworks::of_pool(block.pool).help(Fix::KeepForCall)))
            .note(format!("the argument `{}` is {:#x}", argument.name, argument.value))
    });
    true
}
