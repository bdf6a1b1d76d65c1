use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::shape::{Operand, operands};
use crate::model::{Call, Nest, Object, Scene};
use crate::text::{self, bytes, number};
use cutrace_wire::api::{Role, Side};
use std::rc::Rc;

pub static RULE: Rule = Rule {
    id: "out-of-bounds",
    severity: Severity::Error,
    summary: "A copy or a memset leaves its allocation, or a pitch is below the row width",
    explanation: "\
The bytes that a 1D, 2D or 3D copy or memset covers go past the end of a device, pinned or managed allocation, or of a \
__device__ variable. The usual causes are a count of elements where bytes are wanted or the reverse, a pointer that has \
been advanced without shrinking the size, and a width passed where the pitch belongs.

Adjacent virtual-memory mappings count as one range. Ordinary host memory has no known size, and is not checked.",
    help: "check the size, the offset and the pitch against the allocation",
    check: |_| Box::new(Stateless(judge)),
};

/// Allocations start at multiples of this, so what lies just past one belongs to no other.
const ALIGNMENT: u64 = 512;

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let is_transfer = |call: &&Call| call.uses.iter().any(|found| matches!(found.role, Role::Src(_) | Role::Dst(_)));
    let is_certain = nest.went_wrong() || !scene.catalog.is_from_nvidia(nest.site.stack);
    nest.calls.iter().filter(is_transfer).filter(|_| is_certain).find_map(|call| {
        let mut all = operands(call).into_iter();
        judge_variable(nest, call, scene, findings)
            .or_else(|| all.find_map(|operand| judge_operand(nest, call, &operand, scene, findings)))
    })
}

fn judge_operand(nest: &Nest, call: &Call, operand: &Operand, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let (region, objects) = (operand.region, &scene.process.objects);
    let (verb, side) = if operand.side == Side::Dst { ("writes", "target") } else { ("reads", "source") };
    if region.pitch < region.row && (region.rows > 1 || nest.went_wrong()) {
        let predicate =
            || format!("has a {side} pitch of {}, less than its rows of {}", bytes(region.pitch), bytes(region.row));
        return findings.report(Key::of(&RULE, nest, ()), || Finding::new(&RULE, nest, predicate()));
    }
    let given = call.uses.iter().find(|found| found.value == operand.pointer)?.object.as_ref();
    let just_before = || objects.memory((operand.pointer - 1) / ALIGNMENT * ALIGNMENT).filter(|_| nest.went_wrong());
    let object: &Rc<Object> = given.or_else(just_before).filter(|object| object.death().is_none())?;
    let end = objects.end_of(object);
    (region.end > end && (object.has_exact_size() || given.is_some() && object.size > 0 && nest.went_wrong()))
        .then_some(())?;
    findings.report(Key::of(&RULE, nest, object.birth.stack), || {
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
        Finding::new(&RULE, nest, predicate)
            .created(object)
            .note(format!("the {side} spans {}{shape}, from offset {offset}", bytes(region.bytes())))
    })
}

fn judge_variable(nest: &Nest, call: &Call, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let variable = scene.process.activity.variables.get(&call.value(Role::Symbol)?)?;
    let offset = call.value(Role::X(Side::Dst)).or(call.value(Role::X(Side::Src)))?;
    let excess = offset
        .saturating_add(call.value(Role::Bytes)?)
        .checked_sub(variable.size)
        .filter(|excess| *excess > 0 && nest.went_wrong())?;
    findings.report(Key::of(&RULE, nest, ()), || {
        let (name, size) = (text::demangle(&variable.name), bytes(variable.size));
        Finding::new(
            &RULE,
            nest,
            format!("goes {} past the end of the variable `{name}`, which has {size}", bytes(excess)),
        )
    })
}
