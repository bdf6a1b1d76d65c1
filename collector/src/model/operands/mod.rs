//! Compares what a cuBLAS or cuSPARSE operation needs with what its operands' allocations have.

mod need;
mod table;

use super::{Call, Certainty, Fact, Object, Observation, Origin, Registry, Site};
use cutrace_wire::api::{Effect, Role, Routine};
use need::{Need, Values};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The values of `cublasLtMatrixLayoutAttribute_t`, in order.
const LAYOUT_ATTRIBUTES: [&str; 9] =
    ["type", "order", "rows", "cols", "ld", "batches", "stride", "planeOffset", "batchMode"];
/// A descriptor on the stack is never destroyed, so all are forgotten when there are this many.
const MAX_DESCRIPTORS: usize = 1 << 16;

/// Each value by name, with the call that set it.
#[derive(Default)]
pub struct Descriptor {
    values: Vec<(&'static str, i64, Site)>,
}

#[derive(Clone, Debug)]
pub struct Shortfall {
    /// Such as `A` or `row offsets`.
    pub operand: String,
    pub need: Need,
    /// From the pointer to the end of its allocation.
    pub available: u64,
    pub offset: u64,
    pub object: Rc<Object>,
    pub described: Option<Site>,
}

#[derive(Default)]
pub struct Descriptors(FxHashMap<u64, Descriptor>);

fn signed(role: Role, value: u64) -> i64 {
    if role == Role::Int { (value as i32).into() } else { value as i64 }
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

impl Descriptor {
    fn set(&mut self, name: &'static str, value: i64, site: Site) {
        self.values.retain(|(other, ..)| *other != name);
        self.values.push((name, value, site));
    }
}

impl Descriptors {
    /// Follows a library call that has succeeded. A descriptor's end counts from the call's entry instead.
    pub fn follow(&mut self, call: &Call, site: Site) -> Option<()> {
        let handle = call.value(Role::Descriptor)?;
        if call.api.effect == Effect::Describe {
            if self.0.len() == MAX_DESCRIPTORS {
                self.0.clear();
            }
            self.0.insert(handle, Descriptor::default());
        }
        let descriptor =
            self.0.get_mut(&handle).filter(|_| matches!(call.api.effect, Effect::Describe | Effect::Amend))?;
        let named = |name: &str| call.fields().find(|(field, _)| field.name == name).map(|(_, value)| value);
        match named("attribute") {
            Some(attribute) => descriptor.set(
                LAYOUT_ATTRIBUTES.get(attribute as usize)?,
                named("value").or_else(|| named("wideValue"))? as i64,
                site,
            ),
            None => {
                call.fields().for_each(|(field, value)| descriptor.set(field.name, signed(field.role, value), site));
            }
        }
        Some(())
    }

    pub fn enter(&mut self, call: &mut Call, objects: &Registry, site: Site) {
        match call.api.effect {
            Effect::Discard => _ = call.value(Role::Descriptor).map(|handle| self.0.remove(&handle)),
            Effect::Operation(routine) => self.check(routine, call, objects, site),
            _ => {}
        }
    }

    fn check(&self, routine: Routine, call: &mut Call, objects: &Registry, site: Site) {
        for operand in table::of(routine) {
            let Some((address, need, described)) = self.locate(operand, call) else { continue };
            let Some(object) = objects.memory(address) else { continue };
            let certainty = if need.may_be_unused { Certainty::Possible } else { Certainty::Certain };
            let available = objects.end_of(object).saturating_sub(address);
            let fact = match object.death() {
                Some(death) => Some(Fact::Dead {
                    origin: Origin::Operand(label(operand), described),
                    object: object.clone(),
                    death,
                }),
                None => (need.bytes > available && object.has_exact_size()).then(|| {
                    let (offset, object) = (address - object.address, object.clone());
                    Fact::Short(Shortfall { operand: label(operand), need, available, offset, object, described })
                }),
            };
            call.observations.extend(fact.map(|fact| Observation { site, certainty, after_fault: false, fact }));
            object.usage.borrow_mut().is_exposed = true;
            if !need.may_be_unused && operand.pointer != "workspace" {
                let name = operand.descriptor.filter(|_| operand.pointer == "values").unwrap_or(operand.pointer);
                call.operands.push((address, ["C", "D", "y"].contains(&name)));
            }
        }
    }

    /// An operand's address, what it needs, and the call that put its pointer or its sizes in a descriptor.
    fn locate(&self, operand: &table::Operand, call: &Call) -> Option<(u64, Need, Option<Site>)> {
        let descriptor = match operand.descriptor {
            Some(name) => Some(self.0.get(&call.fields().find(|(field, _)| field.name == name)?.1)?),
            None => None,
        };
        let values = Values { call, descriptor, pointer: operand.pointer };
        let described = descriptor.and_then(|descriptor| {
            descriptor
                .values
                .iter()
                .find(|(name, ..)| *name == operand.pointer)
                .or(descriptor.values.last())
                .map(|(.., site)| *site)
        });
        Some((values.get(operand.pointer)?, (operand.need)(&values)?, described))
    }
}
