use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::kernel_access::{self, WithKernels, at_offset, is_by_library};
use crate::event::Variable;
use crate::frameworks;
use crate::model::shape::{Operand, operands};
use crate::model::{Call, CallTree, KernelAccess, ProcessView, Target};
use crate::text::{self, bytes, number};
use cutrace_wire::api::{Role, Side};
use cutrace_wire::kernel_check::{AccessKind, Problem};

pub static RULE: Rule = Rule {
    id: "out-of-bounds",
    severity: Severity::Error,
    summary: "A copy, a memset or, with --kernels, a kernel goes outside its allocation, or a pitch is less than the width of a row",
    explanation: "\
The bytes that a 1D, 2D or 3D copy or memset covers go past the end of a device, pinned or managed allocation, or of a \
__device__ variable. The usual causes are a count of elements where bytes are wanted or the reverse, a pointer that has \
been advanced without shrinking the size, and a width passed where the pitch belongs.

In a pool, the end is that of the tensor or the block, at the size that was asked for. Filling a CuPy allocation exactly to \
its rounded size is a note. Adjacent virtual-memory mappings count as one range. Ordinary host memory has no known size, and is not checked.

With --kernels, each access of a kernel is measured against the live allocations and blocks, and against its block's shared \
memory. The usual cause is a missing mask or bounds check in the last tile. A stray read by one of NVIDIA's or a framework's own \
kernels is a note, since they load whole vectors and ignore the rest. Where a kernel's tiles cannot be seen one by one, a \
tensor map that covers more than its tensor is a warning.",
    help: "check the size, the offset and the pitch against the allocation",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(WithKernels(judge, judge_access))
}

fn judge_access(found: &KernelAccess, view: ProcessView<'_>, findings: &mut Findings) {
    const MASK: &str = "check the kernel's index, and the mask or the condition that should keep it in bounds";
    const FILLED: &str = "the copy may fill its end with zeroes instead, which only Sanitizer API 13.5 or later shows";
    const FIT: &str =
        "give the tensor map the tensor's own sizes and strides, since its copies are clipped only to those";
    let (access, object) = match found.target {
        Target::Beside(object) => (&found.access, Some(object)),
        Target::SharedMemory | Target::Nothing => (&found.access, None),
        _ => return,
    };
    let place = || match (found.target, object) {
        (_, Some(object)) if access.address < object.address => {
            format!("{}, before its start", at_offset(access, &object))
        }
        (_, Some(object)) => format!("{}, past its end", at_offset(access, &object)),
        (Target::SharedMemory, _) => "past the end of its block's shared memory".into(),
        _ => format!("at {:#x}, which is in no allocation", access.address),
    };
    let is_harmless =
        access.kind == AccessKind::Read && access.problem != Problem::Unmapped && is_by_library(found, view);
    let may_be_filled = access.problem == Problem::StrayUnlessFilled;
    let (severity, help) = match access.kind {
        AccessKind::TensorMap => (Severity::Warning.unless(is_by_library(found, view)), FIT),
        _ => (RULE.severity.unless(is_harmless || may_be_filled), MASK),
    };
    kernel_access::report((&RULE, severity), found, view, findings, place, |finding| {
        let finding = object.iter().fold(finding, Finding::created).with_help(Some(help));
        if may_be_filled { finding.note(FILLED) } else { finding }
    });
}

/// Allocations start at multiples of this, so what lies just past one belongs to no other.
const ALIGNMENT: u64 = 512;

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let is_transfer = |call: &&Call| call.uses.iter().any(|found| matches!(found.role, Role::Src(_) | Role::Dst(_)));
    let is_certain = tree.went_wrong() || !view.catalog.is_from_nvidia(tree.site.stack);
    is_certain
        && tree.calls.iter().filter(is_transfer).any(|call| {
            judge_variable(tree, call, view, findings)
                || operands(call).iter().any(|operand| judge_operand(tree, call, operand, view, findings))
        })
}

fn judge_operand(
    tree: &CallTree,
    call: &Call,
    operand: &Operand,
    view: ProcessView<'_>,
    findings: &mut Findings,
) -> bool {
    let (region, objects) = (operand.region, &view.process.objects);
    let (verb, side) = if operand.side == Side::Dst { ("writes", "target") } else { ("reads", "source") };
    if region.pitch < region.row && (region.rows > 1 || tree.went_wrong()) {
        let predicate =
            || format!("has a {side} pitch of {}, less than its rows of {}", bytes(region.pitch), bytes(region.row));
        findings.report(Key::of(&RULE, tree, ()), || Finding::new(&RULE, tree, predicate()));
        return true;
    }
    let Some(argument) = call.uses.iter().find(|found| found.value == operand.pointer) else { return false };
    let given = argument.object.map(|id| view.object(id));
    let just_before = || objects.memory((operand.pointer - 1) / ALIGNMENT * ALIGNMENT).filter(|_| tree.went_wrong());
    let Some(object) = given.or_else(just_before).filter(|object| object.is_alive()) else { return false };
    let end = objects.end_of(object);
    let is_size_known = object.has_exact_size() || given.is_some() && object.size > 0 && tree.went_wrong();
    if region.end <= end || !is_size_known {
        return false;
    }
    let is_rounded_size = object.block.is_some_and(|it| frameworks::of_pool(it.pool).shows_rounded_size)
        && region.end == object.pool_range().end;
    let severity = RULE.severity.unless(is_rounded_size);
    findings.report(Key::of(&RULE, tree, object.created_by.stack).severity(severity), || {
        let predicate = format!("{verb} {} past the end of {}", bytes(region.end - end), object.describe());
        let shape = match (region.rows, region.slices) {
            (1, 1) => String::new(),
            (rows, 1) => format!(" in {} with pitch {}", text::counted(rows, "row"), number(region.pitch)),
            (rows, slices) => format!(
                " in {} of {} with pitch {}",
                text::counted(slices, "slice"),
                text::counted(rows, "row"),
                number(region.pitch)
            ),
        };
        let offset = number(region.start.saturating_sub(object.address));
        Finding::new(&RULE, tree, predicate)
            .variant(side)
            .created(object)
            .note(format!("the {side} spans {}{shape}, from offset {offset}", bytes(region.bytes())))
    });
    true
}

fn judge_variable(tree: &CallTree, call: &Call, view: ProcessView<'_>, findings: &mut Findings) -> bool {
    let Some((variable, excess)) = variable_overrun(call, view).filter(|_| tree.went_wrong()) else { return false };
    findings.report(Key::of(&RULE, tree, ()), || {
        let (name, size) = (text::demangle(&variable.name), bytes(variable.size));
        Finding::new(
            &RULE,
            tree,
            format!("goes {} past the end of the variable `{name}`, which has {size}", bytes(excess)),
        )
    });
    true
}

/// The variable of a symbol call, and how many bytes past its end the call goes.
fn variable_overrun<'a>(call: &Call, view: ProcessView<'a>) -> Option<(&'a Variable, u64)> {
    let variable = view.process.variable_at(call.value(Role::Symbol)?)?;
    let offset = call.value(Role::X(Side::Dst)).or(call.value(Role::X(Side::Src)))?;
    let end = offset.saturating_add(call.value(Role::Bytes)?);
    (end > variable.size).then(|| (variable, end - variable.size))
}
