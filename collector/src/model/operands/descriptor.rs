//! What the program has put in cuBLASLt's and cuSPARSE's descriptors.

use crate::model::calls::Call;
use crate::model::site::CallSite;
use cutrace_wire::api::{Effect, Role};
use rustc_hash::FxHashMap;

/// The values of `cublasLtMatrixLayoutAttribute_t`, in order.
const LAYOUT_ATTRIBUTES: [&str; 9] =
    ["type", "order", "rows", "cols", "ld", "batches", "stride", "planeOffset", "batchMode"];
/// A descriptor on the stack is never destroyed, so all are forgotten when there are this many.
const MAX_DESCRIPTORS: usize = 1 << 16;

/// One member of a descriptor, such as its `rows`.
#[derive(Clone, Copy)]
pub struct Attribute {
    pub name: &'static str,
    pub value: i64,
    pub set_by: CallSite,
}

#[derive(Default)]
pub struct Descriptor {
    /// In the order in which they were last set.
    pub attributes: Vec<Attribute>,
}

#[derive(Default)]
pub struct Descriptors(FxHashMap<u64, Descriptor>);

pub fn signed(role: Role, value: u64) -> i64 {
    if role == Role::Int { (value as i32).into() } else { value as i64 }
}

impl Descriptor {
    pub fn get(&self, name: &str) -> Option<Attribute> {
        self.attributes.iter().copied().find(|attribute| attribute.name == name)
    }

    fn set(&mut self, name: &'static str, value: i64, set_by: CallSite) {
        self.attributes.retain(|attribute| attribute.name != name);
        self.attributes.push(Attribute { name, value, set_by });
    }
}

impl Descriptors {
    pub fn get(&self, handle: u64) -> Option<&Descriptor> {
        self.0.get(&handle)
    }

    /// Follows the entry of a library call, from which a descriptor's end counts.
    pub fn enter(&mut self, call: &Call) {
        if call.api.effect == Effect::Discard
            && let Some(handle) = call.value(Role::Descriptor)
        {
            self.0.remove(&handle);
        }
    }

    /// Follows a library call that has succeeded.
    pub fn exit(&mut self, call: &Call, site: CallSite) {
        if !matches!(call.api.effect, Effect::Describe | Effect::Amend) {
            return;
        }
        let Some(handle) = call.value(Role::Descriptor) else { return };
        if call.api.effect == Effect::Describe {
            if self.0.len() == MAX_DESCRIPTORS {
                self.0.clear();
            }
            self.0.insert(handle, Descriptor::default());
        }
        let Some(descriptor) = self.0.get_mut(&handle) else { return };
        let Some(attribute) = call.named("attribute") else {
            return call
                .fields()
                .for_each(|(field, value)| descriptor.set(field.name, signed(field.role, value), site));
        };
        if let Some(name) = LAYOUT_ATTRIBUTES.get(attribute as usize)
            && let Some(value) = call.named("value").or_else(|| call.named("wideValue"))
        {
            descriptor.set(name, value as i64, site);
        }
    }
}
