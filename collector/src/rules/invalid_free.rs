use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Class, Nest, Object, Scene, frees};
use crate::text;
use cutrace_wire::api::{Layer, Memory, Role};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "invalid-free",
    severity: Severity::Error,
    summary: "A freed pointer is interior, was never allocated by CUDA, or belongs to another deallocator",
    explanation: "\
A deallocator takes only the exact pointer that its own allocator returned. This call was given a pointer into the \
middle of an allocation, memory from malloc, new or the stack, or another kind of CUDA memory, such as pinned memory \
passed to cudaFree. Nothing is freed, and the error is easy to miss in a destructor.

Freeing a null pointer is legal, and cudaFree and cudaFreeAsync each take the other's memory.",
    help: "pass the pointer that the allocator returned to the matching deallocator",
    check: |_| Box::new(Stateless(judge)),
};

const REFUSALS: [Status; 3] = [Status::INVALID_VALUE, Status::INVALID_DEVICE_POINTER, Status::NOT_REGISTERED];

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let (argument, deallocator) = nest.uses().find_map(|(_, argument)| match argument.role {
        Role::Free(deallocator) => Some((argument, deallocator)),
        _ => None,
    })?;
    let refused = nest.crashed() || nest.status().is_some_and(|status| REFUSALS.contains(&status));
    let Some(object) = argument.object.as_deref() else {
        // If CUDA takes the pointer, it came from somewhere that the trace cannot see.
        return refused
            .then(|| findings.report(Key::of(&RULE, nest, ()), || unknown(nest, argument.value, deallocator)))?;
    };
    let Class::Memory(memory) = object.class else { return None };
    let (offset, matches) = (argument.value.saturating_sub(object.address), frees(deallocator, memory));
    if offset == 0 && matches
        || nest.root().succeeded() && (argument.death.is_some() || scene.catalog.is_from_nvidia(nest.site.stack))
    {
        return None;
    }
    findings.report(Key::of(&RULE, nest, object.birth.stack), || {
        let finding =
            if matches { interior(nest, offset, object) } else { mismatched(nest, memory, object) }.created(object);
        argument.death.into_iter().fold(finding, |finding, death| finding.related("freed here", death.site))
    })
}

fn unknown(nest: &Nest, pointer: u64, deallocator: Memory) -> Finding {
    let verb = match deallocator {
        Memory::Registered => "is not registered",
        Memory::Mapped => "is not mapped",
        _ => "CUDA did not allocate",
    };
    Finding::new(&RULE, nest, format!("on a pointer that {verb}")).note(format!("the pointer is {pointer:#x}"))
}

fn interior(nest: &Nest, offset: u64, object: &Object) -> Finding {
    Finding::new(&RULE, nest, format!("on a pointer {} into {}", text::bytes(offset), object.describe()))
}

fn mismatched(nest: &Nest, memory: Memory, object: &Object) -> Finding {
    let (runtime, driver) = match memory {
        Memory::Pinned => ("cudaFreeHost", "cuMemFreeHost"),
        Memory::Registered => ("cudaHostUnregister", "cuMemHostUnregister"),
        Memory::Ipc => ("cudaIpcCloseMemHandle", "cuIpcCloseMemHandle"),
        Memory::Mapped => ("cuMemUnmap", "cuMemUnmap"),
        Memory::Reserved => ("cuMemAddressFree", "cuMemAddressFree"),
        Memory::Global | Memory::Alias => ("no deallocator", "no deallocator"),
        Memory::Device | Memory::Managed | Memory::StreamOrdered | Memory::Imported | Memory::Graph => {
            ("cudaFree", "cuMemFree")
        }
    };
    let right = if object.birth.api.layer == Layer::Driver { driver } else { runtime };
    Finding::new(&RULE, nest, format!("on {}, which takes {right}", object.describe()))
}
