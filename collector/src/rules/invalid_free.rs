use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::model::{CallTree, Class, Object, frees};
use crate::text;
use cutrace_wire::api::{Layer, Memory, Role};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "invalid-free",
    severity: Severity::Error,
    summary: "A pointer that is freed is not the start of an allocation, is not from CUDA, or needs another call to free it",
    explanation: "\
A deallocator takes only the exact pointer that its own allocator returned. This call was given a pointer into the \
middle of an allocation, memory from malloc, new or the stack, or another kind of CUDA memory, such as pinned memory \
passed to cudaFree. Nothing is freed, and the error is easy to miss in a destructor.

Freeing a null pointer is legal, and cudaFree and cudaFreeAsync each take the other's memory.",
    help: "pass the pointer that the allocator returned to the matching deallocator",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

const REFUSALS: [Status; 3] = [Status::INVALID_VALUE, Status::INVALID_DEVICE_POINTER, Status::NOT_REGISTERED];

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let freed = tree.uses().find_map(|(_, argument)| match argument.role {
        Role::Free(deallocator) => Some((argument, deallocator)),
        _ => None,
    });
    let Some((argument, deallocator)) = freed else { return false };
    let Some(object) = argument.object.map(|id| view.object(id)) else {
        // If CUDA takes the pointer, it came from somewhere that the trace cannot see.
        let refused = tree.crashed() || tree.status().is_some_and(|status| REFUSALS.contains(&status));
        if refused {
            findings.report(Key::of(&RULE, tree, ()), || unknown(tree, argument.value, deallocator));
        }
        return refused;
    };
    let Class::Memory(memory) = object.class else { return false };
    let (offset, matches) = (argument.value.saturating_sub(object.address), frees(deallocator, memory));
    if offset == 0 && matches
        || tree.root().succeeded() && (argument.release.is_some() || view.catalog.is_from_nvidia(tree.site.stack))
    {
        return false;
    }
    findings.report(Key::of(&RULE, tree, object.created_by.stack), || {
        let finding =
            if matches { interior(tree, offset, object) } else { mismatched(tree, memory, object) }.created(object);
        finding.related_all("freed here", argument.release.map(|release| release.site))
    });
    true
}

fn unknown(tree: &CallTree, pointer: u64, deallocator: Memory) -> Finding {
    let verb = match deallocator {
        Memory::Registered => "is not registered",
        Memory::Mapped => "is not mapped",
        _ => "CUDA did not allocate",
    };
    Finding::new(&RULE, tree, format!("on a pointer that {verb}")).note(format!("the pointer is {pointer:#x}"))
}

fn interior(tree: &CallTree, offset: u64, object: &Object) -> Finding {
    Finding::new(&RULE, tree, format!("on a pointer {} into {}", text::bytes(offset), object.describe()))
}

fn mismatched(tree: &CallTree, memory: Memory, object: &Object) -> Finding {
    let (runtime, driver) = match memory {
        Memory::Pinned => ("cudaFreeHost", "cuMemFreeHost"),
        Memory::Registered => ("cudaHostUnregister", "cuMemHostUnregister"),
        Memory::Ipc => ("cudaIpcCloseMemHandle", "cuIpcCloseMemHandle"),
        Memory::Mapped => ("cuMemUnmap", "cuMemUnmap"),
        Memory::Reserved => ("cuMemAddressFree", "cuMemAddressFree"),
        Memory::Global | Memory::Alias => {
            return Finding::new(&RULE, tree, format!("on {}, which the program must not free", object.describe()));
        }
        Memory::Device | Memory::Managed | Memory::StreamOrdered | Memory::Imported | Memory::Graph => {
            ("cudaFree", "cuMemFree")
        }
    };
    let right = if object.created_by.api.layer == Layer::Driver { driver } else { runtime };
    Finding::new(&RULE, tree, format!("on {}, which must be released with {right}", object.describe()))
}
