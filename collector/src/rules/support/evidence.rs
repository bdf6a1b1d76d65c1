//! Questions that several rules ask about a call, and the words in which they describe its objects.

use crate::event::{Address, Catalog, PYTHON_MODULE, Symbol};
use crate::model::shape::claimed_space;
use crate::model::{Call, CallSite, CallTree, Class, Object, ProcessView, Release, Use};
use crate::text;
use cutrace_wire::api::{Effect, Kind, Layer, Memory, Role, Side, Space};

pub struct DeadUse<'a> {
    pub argument: &'a Use,
    pub object: &'a Object,
    pub release: Release,
}

/// The arguments that certainly named a dead object.
///
/// NVIDIA's own code gets objects through private tables that cannot be traced, and such an object may have a dead
/// one's handle. So a handle that the program did not pass itself counts only if the call then went wrong.
pub fn dead_uses<'a>(tree: &'a CallTree, view: ProcessView<'a>) -> impl Iterator<Item = DeadUse<'a>> {
    // The operands of a library operation are judged with their sizes, since an empty one may be anything.
    tree.uses().filter(|(call, found)| !call.api.layer.is_library() || found.role != Role::Pointer).filter_map(
        move |(call, argument)| {
            let (release, object) = (argument.release?, view.object(argument.object?));
            let certain = tree.went_wrong()
                || !view.catalog.is_from_nvidia(tree.site.stack)
                    && match object.class {
                        Class::Handle(Kind::Function) => false,
                        Class::Handle(_) => call.seq == tree.root().seq && !object.is_mapped(),
                        Class::Memory(Memory::Mapped) if argument.role == Role::Free(Memory::Mapped) => false,
                        // The system may have given a freed range to `malloc` since.
                        Class::Memory(_) => {
                            !may_be_host_memory(call, argument) || is_still_mapped_by_driver(object, view)
                        }
                    };
            (certain && !call.is_empty_transfer()).then_some(DeadUse { argument, object, release })
        },
    )
}

fn may_be_host_memory(call: &Call, argument: &Use) -> bool {
    match argument.role {
        Role::Src(space) => claimed_space(call, Side::Src, space) != Space::Device,
        Role::Dst(space) => claimed_space(call, Side::Dst, space) != Space::Device,
        role => role == Role::Pointer && call.api.probe,
    }
}

/// The driver maps memory in blocks of 2 MiB, and keeps a block for as long as anything in it is alive.
fn is_still_mapped_by_driver(object: &Object, view: ProcessView<'_>) -> bool {
    const BLOCK: u64 = 2 << 20;
    let (objects, start) = (&view.process.objects, object.address / BLOCK * BLOCK);
    let block = start..start.saturating_add(BLOCK);
    let reserved = objects.at(Memory::Reserved, object.address).is_some_and(|range| range.is_alive());
    object.block.is_some()
        || reserved
        || object.end() <= block.end && objects.overlapping(Memory::Device, block).any(|other| other.is_alive())
}

/// Whether it is one of the calls with which a runtime that we could not hook tidies up at exit.
pub fn is_teardown(tree: &CallTree) -> bool {
    let api = tree.site.api;
    api.layer == Layer::Driver
        && (api.effect == Effect::ReleasePrimary
            || api.has(Role::Destroy(Kind::Library))
            || api.has(Role::Destroy(Kind::Module)))
}

/// Whether the call is `cudaGetLastError` or `cudaPeekAtLastError`, whose status is that of an earlier call.
pub fn reads_last_error(tree: &CallTree) -> bool {
    matches!(tree.site.api.effect, Effect::ClearError | Effect::PeekError)
}

/// The index of a thread or a block, such as `(37, 0, 0)`.
pub fn dim3([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

/// `cudaFree had already freed`, or for a block `the program had already dropped`.
pub fn who_released(object: &Object, release: Release) -> String {
    let actor = if object.block.is_some() { "the program" } else { release.site.api.name };
    format!("{actor} had already {}", released(object))
}

/// The verb for the end of an object's life.
pub fn released(object: &Object) -> &'static str {
    match object.class {
        _ if object.block.is_some() => "dropped",
        Class::Memory(_) => "freed",
        Class::Handle(_) => "destroyed",
    }
}

/// `4,096 bytes of device memory`, with the offset if the pointer is not at its start.
pub fn place(address: u64, object: &Object) -> String {
    match address.saturating_sub(object.address) {
        0 => object.describe(),
        offset => format!("offset {} of {}", text::number(offset), object.describe()),
    }
}

/// The Python frames that the thread of a call was in, outermost first.
pub fn python_frames(site: CallSite, catalog: &Catalog) -> Vec<&Symbol> {
    let is_python = |frame: &&Address| catalog.module(frame.module).is_some_and(|module| module.path == PYTHON_MODULE);
    catalog.own_addresses(site.stack).iter().rev().filter(is_python).flat_map(|frame| catalog.symbols(*frame)).collect()
}
