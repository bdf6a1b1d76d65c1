use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::shape::operands;
use crate::model::{Call, Class, Nest, Object, Scene};
use cutrace_wire::api::{Memory, Role, Side, Space};

pub static RULE: Rule = Rule {
    id: "wrong-direction",
    severity: Severity::Error,
    summary: "A copy's kind contradicts where its pointers live",
    explanation: "\
The copy takes device memory for the host's, or ordinary host memory for the device's. Either the kind is wrong or the \
two pointers are swapped. With unified addressing some such copies succeed, and then fail on another system.

Managed and pinned memory have addresses on both sides, so any kind suits them.",
    help: "the target comes first and the source second; cudaMemcpyDefault works the direction out by itself",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let has_direction = |call: &&Call| call.value(Role::Direction).is_some() || call.uses.len() > 1;
    let is_certain = nest.went_wrong() || !scene.catalog.is_from_nvidia(nest.site.stack);
    // The outermost copy has the kind that the program wrote.
    let call = nest
        .calls
        .iter()
        .filter(has_direction)
        .find(|call| call.uses.iter().any(|found| matches!(found.role, Role::Src(_) | Role::Dst(_))))?;
    let (side, object) = operands(call).into_iter().filter(|_| is_certain).find_map(|operand| {
        let object = call.uses.iter().find(|found| found.value == operand.pointer)?.object.as_deref();
        let contradicts = match operand.space {
            Space::Host => object.is_some_and(|object| is_only_on_device(object, nest)),
            Space::Device => object.is_none() && is_ordinary_host_memory(operand.pointer, nest),
            Space::Any => false,
        };
        contradicts.then_some((operand.side, object))
    })?;
    findings.report(Key::of(&RULE, nest, ()), || {
        let role = if side == Side::Dst { "target" } else { "source" };
        match object {
            Some(object) => Finding::new(
                &RULE,
                nest,
                format!("takes its {role} for host memory, but it is in {}", object.describe()),
            )
            .created(object),
            None => {
                Finding::new(&RULE, nest, format!("takes its {role} for device memory, but it is ordinary host memory"))
            }
        }
    })
}

/// Pools and mappings can be on the host too, so they count only when the copy was refused.
fn is_only_on_device(object: &Object, nest: &Nest) -> bool {
    object.death().is_none()
        && match object.class {
            Class::Memory(Memory::Device | Memory::Ipc) => true,
            Class::Memory(Memory::StreamOrdered | Memory::Mapped) => nest.went_wrong(),
            _ => false,
        }
}

fn is_ordinary_host_memory(pointer: u64, nest: &Nest) -> bool {
    nest.calls.iter().filter(|call| call.parameters().is_none()).any(|call| {
        let mask = call.host_words();
        (0..u64::BITS).zip(&call.values).any(|(at, value)| *value == pointer && mask >> at & 1 == 1)
    })
}
