//! The scalars of a library operation, such as `alpha`, and the pointer mode that says where they are.

use super::data_type;
use super::descriptor::Descriptors;
use crate::model::calls::Call;
use crate::model::objects::{Class, Object, Objects};
use crate::model::observations::{Fact, Observations};
use crate::model::site::CallSite;
use crate::model::work::Doubts;
use cutrace_wire::api::{Effect, Memory, Role, ScalarType};
use cutrace_wire::scalar::ScalarFacts;
use rustc_hash::FxHashMap;

/// Values of `cublasLtPointerMode_t`. cuBLAS and cuSPARSE have the first two.
const HOST: u64 = 0;
const DEVICE: u64 = 1;
const DEVICE_VECTORS: u64 = 2;
const DEVICE_ALPHA_AND_ZERO_BETA: u64 = 3;
const DEVICE_ALPHA_AND_HOST_BETA: u64 = 4;

/// The mode that each cuBLAS or cuSPARSE handle was last given, and by which call. A new handle has host mode.
#[derive(Default)]
pub struct PointerModes(FxHashMap<u64, (u64, CallSite)>);

impl PointerModes {
    /// Follows a library call that has succeeded.
    pub fn exit(&mut self, call: &Call, site: CallSite) {
        if call.api.effect == Effect::SetPointerMode
            && let (Some(handle), Some(mode)) = (call.value(Role::LibraryHandle), call.named("mode"))
        {
            self.0.insert(handle, (mode, site));
        }
    }

    pub fn forget(&mut self, handle: u64) {
        self.0.remove(&handle);
    }
}

/// Where a library takes a scalar to be.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Host,
    Device,
    /// It takes the scalar for 0, and ignores the pointer.
    Nowhere,
}

/// What one operation's scalars mean.
pub struct Scalars {
    /// The pointer mode, or `None` if the trace does not show it.
    mode: Option<u64>,
    mode_set_by: Option<CallSite>,
    /// What `ScalarType::Declared` stands for in this call.
    declared_type: Option<ScalarType>,
}

impl Scalars {
    pub fn of(call: &Call, modes: &PointerModes, descriptors: &Descriptors) -> Self {
        // Traces from before the scalars were recorded have 0 for the handle.
        if let Some(handle @ 1..) = call.value(Role::LibraryHandle) {
            let set = modes.0.get(&handle);
            return Self {
                mode: Some(set.map_or(HOST, |(mode, _)| *mode)),
                mode_set_by: set.map(|(_, site)| *site),
                declared_type: call.named("scaleType").map_or_else(|| type_for_gemm(call), data_type::scalar_type),
            };
        }
        let operation = call.named("operation").and_then(|handle| descriptors.get(handle));
        let attribute = |name| operation?.get(name);
        Self {
            mode: operation.map(|_| attribute("pointerMode").map_or(HOST, |mode| mode.value as u64)),
            mode_set_by: attribute("pointerMode").map(|mode| mode.set_by),
            declared_type: attribute("scaleType").and_then(|code| data_type::scalar_type(code.value as u64)),
        }
    }

    fn place(&self, name: &str) -> Option<Place> {
        match (self.mode?, name) {
            (HOST, _) | (DEVICE_ALPHA_AND_HOST_BETA, "beta") => Some(Place::Host),
            (DEVICE_ALPHA_AND_ZERO_BETA, "beta") => Some(Place::Nowhere),
            (DEVICE | DEVICE_VECTORS | DEVICE_ALPHA_AND_ZERO_BETA | DEVICE_ALPHA_AND_HOST_BETA, _) => {
                Some(Place::Device)
            }
            _ => None,
        }
    }

    /// `None` if the call has no such scalar, or its value is not known.
    pub fn is_zero(&self, call: &Call, name: &str) -> Option<bool> {
        let scalar = arguments(call).find(|scalar| scalar.name == name)?;
        match (self.place(name)?, scalar.scalar_type) {
            (Place::Nowhere, _) => Some(true),
            (Place::Device, _) => None,
            (Place::Host, ScalarType::Declared) => scalar.facts.is_zero(self.declared_type?),
            (Place::Host, known) => scalar.facts.is_zero(known),
        }
    }

    /// Observes the scalars that are not where the pointer mode says.
    pub fn check_places(&self, call: &Call, site: CallSite, objects: &Objects, observations: &mut Observations) {
        for Argument { name, address, facts, .. } in arguments(call) {
            let live_object = || objects.memory(address).filter(|object| object.is_alive());
            let fact = match (self.place(name), self.mode_set_by) {
                (Some(Place::Device), Some(mode_set_by)) if facts.is_on_host() && live_object().is_none() => {
                    Fact::HostScalarInDeviceMode { name, address, mode_set_by }
                }
                (Some(Place::Host), mode_set_by)
                    if !facts.is_on_host()
                        && let Some(object) = live_object().filter(|object| is_out_of_hosts_reach(object)) =>
                {
                    Fact::DeviceScalarInHostMode { name, object: *object, mode_set_by }
                }
                _ => continue,
            };
            observations.add(site, Doubts::NONE, fact);
        }
    }
}

fn is_out_of_hosts_reach(object: &Object) -> bool {
    !object.class.is_host_memory() && !matches!(object.class, Class::Memory(Memory::Managed | Memory::Alias))
}

struct Argument {
    name: &'static str,
    scalar_type: ScalarType,
    address: u64,
    facts: ScalarFacts,
}

fn arguments(call: &Call) -> impl Iterator<Item = Argument> {
    call.api.fields.iter().enumerate().filter_map(|(at, field)| {
        let Role::Scalar(scalar_type) = field.role else { return None };
        Some(Argument {
            name: field.name,
            scalar_type,
            address: call.field(at)?,
            facts: ScalarFacts(call.field(at + 1)?),
        })
    })
}

/// The scalars of `cublasGemmEx` have the precision of its `cublasComputeType_t`, and are complex if its result is.
fn type_for_gemm(call: &Call) -> Option<ScalarType> {
    let compute_type = call.named("computeType")?;
    let result = call.named("CType").or_else(|| call.named("resultType")).and_then(data_type::scalar_type);
    match (result, compute_type) {
        (Some(ScalarType::ComplexFloat | ScalarType::ComplexDouble), _) => result,
        (_, 64 | 65) => Some(ScalarType::Half), // CUBLAS_COMPUTE_16F
        (_, 68 | 69 | 72..=75 | 77 | 78) => Some(ScalarType::Float), // 32F and 32I
        (_, 70 | 71 | 79) => Some(ScalarType::Double), // 64F
        _ => None,
    }
}
