use super::engine::{Detector, Options};
use super::findings::{Finding, Findings, Rule, Severity};
use super::support::kernel_access::{self, WithKernels, at_offset};
use crate::model::{KernelAccess, ProcessView, Target};
use crate::text::{bytes, number};
use cutrace_wire::kernel_check::Problem;

pub static RULE: Rule = Rule {
    id: "misaligned-access",
    severity: Severity::Error,
    summary: "With --kernels, a kernel uses an address that is not a multiple of the size of its access",
    explanation: "\
A GPU loads and stores 2, 4, 8 or 16 bytes only at a multiple of that size, and faults otherwise. Asynchronous and bulk copies \
need up to 16 bytes of alignment, and the tile of a tensor map needs 128 in shared memory.

The usual causes are a cast to a vector type such as float4 of a slice or a row that starts at an odd element, and arrays of \
different types that are cut from one buffer or from dynamic shared memory without rounding their offsets up.

Global and shared memory are checked. Local memory is not, and neither is the shared memory of a library's own kernel. A \
misaligned access there is a kernel-fault.",
    help: "round the offset up to the alignment, or use narrower accesses where the pointer is not aligned",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(WithKernels(|_, _| false, judge_access))
}

fn judge_access(found: &KernelAccess, view: ProcessView<'_>, findings: &mut Findings) {
    let (Target::Misaligned(object), access) = (found.target, &found.access) else { return };
    let place = || {
        let at = match object {
            Some(object) => at_offset(access, &object),
            None if access.problem == Problem::MisalignedShared => {
                format!("at offset {} of its block's shared memory", number(access.address))
            }
            None => format!("at {:#x}", access.address),
        };
        format!("{at}, which is not aligned to {}", bytes(access.size.into()))
    };
    kernel_access::report((&RULE, RULE.severity), found, view, findings, place, |finding| {
        object.iter().fold(finding, Finding::created)
    });
}
