use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::model::shape::operands;
use crate::model::{Call, CallTree, Class, Object, ProcessView};
use cutrace_wire::api::{Memory, Role, Side, Space};

pub static RULE: Rule = Rule {
    id: "wrong-direction",
    severity: Severity::Error,
    summary: "A copy's kind contradicts where its pointers live",
    explanation: "\
The copy treats device memory as host memory, or ordinary host memory as device memory. Either the kind is wrong or the \
two pointers are swapped. With unified addressing some such copies succeed, and then fail on another system.

Managed and pinned memory have addresses on both sides, so any kind suits them.",
    help: "the target comes first and the source second; cudaMemcpyDefault works the direction out by itself",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let Some((side, object)) = find_contradiction(tree, view) else { return false };
    findings.report(Key::of(&RULE, tree, ()), || {
        let role = if side == Side::Dst { "target" } else { "source" };
        match object {
            Some(object) => Finding::new(
                &RULE,
                tree,
                format!("treats its {role} as host memory, but it is in {}", object.describe()),
            )
            .created(object),
            None => {
                Finding::new(&RULE, tree, format!("treats its {role} as device memory, but it is ordinary host memory"))
            }
        }
    });
    true
}

/// The side of a copy that is not where the copy's kind says, with its allocation if it has one.
fn find_contradiction<'a>(tree: &CallTree, view: ProcessView<'a>) -> Option<(Side, Option<&'a Object>)> {
    let has_direction = |call: &&Call| call.value(Role::Direction).is_some() || call.uses.len() > 1;
    let is_certain = tree.went_wrong() || !view.catalog.is_from_nvidia(tree.site.stack);
    // The outermost copy has the kind that the program wrote.
    let call = tree
        .calls
        .iter()
        .filter(has_direction)
        .find(|call| call.uses.iter().any(|found| matches!(found.role, Role::Src(_) | Role::Dst(_))))?;
    operands(call).into_iter().filter(|_| is_certain).find_map(|operand| {
        let object = call.uses.iter().find(|found| found.value == operand.pointer)?.object.map(|id| view.object(id));
        let contradicts = match operand.space {
            Space::Host => object.is_some_and(|object| is_only_on_device(object, tree)),
            Space::Device => object.is_none() && is_ordinary_host_memory(operand.pointer, tree),
            Space::Any => false,
        };
        contradicts.then_some((operand.side, object))
    })
}

/// Pools and mappings can be on the host too, so they count only when the copy was refused.
fn is_only_on_device(object: &Object, tree: &CallTree) -> bool {
    object.is_alive()
        && match object.class {
            Class::Memory(Memory::Device | Memory::Ipc) => true,
            Class::Memory(Memory::StreamOrdered | Memory::Mapped) => tree.went_wrong(),
            _ => false,
        }
}

fn is_ordinary_host_memory(pointer: u64, tree: &CallTree) -> bool {
    tree.calls.iter().filter(|call| call.parameters().is_none()).any(|call| {
        let mask = call.host_words();
        (0..u64::BITS).zip(&call.values).any(|(at, value)| *value == pointer && mask >> at & 1 == 1)
    })
}
