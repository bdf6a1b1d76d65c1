//! Finds each operand of an operation, and measures it against its allocation.

use super::descriptor::Descriptors;
use super::need::Sizes;
use super::scalars::{PointerModes, Scalars};
use super::table;
use super::usage::{self, Usage};
use crate::model::calls::{Call, CallEnv, LibraryOperand};
use crate::model::contents::Contents;
use crate::model::objects::Objects;
use crate::model::observations::{Fact, Need, Observations, Origin, Shortfall};
use crate::model::site::CallSite;
use crate::model::work::{Doubt, Doubts};
use cutrace_wire::api::Effect;

/// What the program has told cuBLAS, cuBLASLt and cuSPARSE.
#[derive(Default)]
pub struct Libraries {
    descriptors: Descriptors,
    pointer_modes: PointerModes,
}

struct Located {
    address: u64,
    /// The second half of a planar complex matrix, which may be in another allocation. It needs as much as the first.
    imaginary_plane: Option<u64>,
    need: Need,
    /// The call that put its pointer or its sizes in a descriptor.
    described: Option<CallSite>,
}

impl Libraries {
    /// Notes the operands of an operation, and observes those that are freed or too small, and misplaced scalars.
    pub fn enter(
        &mut self,
        call: &mut Call,
        env: &CallEnv<'_>,
        objects: &Objects,
        contents: &mut Contents,
        observations: &mut Observations,
    ) {
        self.descriptors.enter(call);
        let Effect::Operation(routine) = call.api.effect else { return };
        if usage::does_nothing(routine, call, &self.descriptors) {
            return;
        }
        let (site, scalars) = (env.site, Scalars::of(call, &self.pointer_modes, &self.descriptors));
        // One of NVIDIA's libraries may set the mode of its own handle in ways that cannot be traced.
        if !env.catalog.is_from_nvidia(site.stack) {
            scalars.check_places(call, site, objects, observations);
        }
        for operand in table::of(routine) {
            let Some(found) = locate(operand, call, &self.descriptors) else { continue };
            let Located { need, described, .. } = found;
            let usage = usage::of(routine, operand, call, &scalars);
            if usage == Usage::Unused {
                continue;
            }
            let doubts = Doubts::NONE.with_if(usage == Usage::MaybeUnused, Doubt::OperandMayBeUnused);
            for (address, part) in [(Some(found.address), ""), (found.imaginary_plane, "'s imaginary plane")] {
                let Some((address, object)) = address.zip(address.and_then(|at| objects.memory(at))) else { continue };
                let available = objects.end_of(object).saturating_sub(address);
                if let Some(release) = object.release {
                    let origin = Origin::Operand(label(operand) + part, described);
                    observations.add(site, doubts, Fact::Dead { origin, object: *object, release });
                } else if need.bytes > available && object.has_exact_size() {
                    let (operand, offset) = (label(operand) + part, address - object.address);
                    let shortfall = Shortfall { operand, need, available, offset, object: *object, described };
                    observations.add(site, doubts, Fact::Undersized(Box::new(shortfall)));
                }
                let is_first = contents.expose(object.id);
                if usage == Usage::Used && operand.pointer != "workspace" {
                    let is_written = usage::is_written(routine, operand, call);
                    call.operands.push(LibraryOperand { address, is_written, is_first });
                }
            }
        }
    }

    /// Follows a library call that has succeeded.
    pub fn exit(&mut self, call: &Call, site: CallSite) {
        self.descriptors.exit(call, site);
        self.pointer_modes.exit(call, site);
    }

    /// A later handle may get the same address, and starts in host mode.
    pub fn destroy_handle(&mut self, handle: u64) {
        self.pointer_modes.forget(handle);
    }
}

fn locate(operand: &table::Operand, call: &Call, descriptors: &Descriptors) -> Option<Located> {
    let descriptor = match operand.descriptor {
        Some(name) => Some(descriptors.get(call.named(name)?)?),
        None => None,
    };
    let sizes = Sizes { call, descriptor, pointer: operand.pointer };
    let attribute = descriptor.and_then(|it| it.get(operand.pointer).or(it.attributes.last().copied()));
    let described = attribute.map(|attribute| attribute.set_by);
    let (address, need) = (sizes.get(operand.pointer)?, (operand.need)(&sizes)?);
    let imaginary_plane = sizes.plane_offset().map(|offset| address.wrapping_add_signed(offset));
    Some(Located { address, imaginary_plane, need, described })
}

fn label(operand: &table::Operand) -> String {
    match (operand.pointer, operand.descriptor) {
        ("rowOffsets", _) => "row offsets".into(),
        ("colOffsets", _) => "column offsets".into(),
        ("rowIndices", _) => "row indices".into(),
        ("colIndices", _) => "column indices".into(),
        ("values", Some(descriptor)) if descriptor != "A" => descriptor.into(),
        (pointer, _) => pointer.into(),
    }
}
