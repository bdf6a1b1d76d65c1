//! Recognizes cooperative launches. Patched code has faulted in one under release 13.0 of the Sanitizer API, and not under 13.5.

use super::sanitizer::Sanitizer;
use crate::checks::checked_call::CheckedCall;

/// `CU_LAUNCH_ATTRIBUTE_COOPERATIVE`, whose value is an `int`.
const COOPERATIVE: u32 = 2;
/// The size of a `CUlaunchAttribute`, and where its value is.
const ATTRIBUTE_BYTES: u64 = 72;
const VALUE_OFFSET: u64 = 8;

/// Whether `call` is a launch that must not run patched code.
pub fn forbids_patches(sanitizer: &Sanitizer, call: &CheckedCall) -> bool {
    !sanitizer.is_at_least_13_5() && (call.api.name.contains("Cooperative") || has_attribute(call) == Some(true))
}

/// Whether `call` makes a graph's node such a launch. It does not say which kernel the node has.
pub fn forbids_patches_in_node(sanitizer: &Sanitizer, call: &CheckedCall) -> bool {
    call.api.name == "cuGraphKernelNodeSetAttribute"
        && !sanitizer.is_at_least_13_5()
        && call.argument(1) as u32 == COOPERATIVE
        && int_at(call, call.argument(2)).is_some_and(|value| value != 0)
}

fn has_attribute(call: &CheckedCall) -> Option<bool> {
    let launch = call.inputs()?;
    let (first, count) = (launch.named("attributes")?, launch.named("attributeCount")?);
    for attribute in (0..count).map(|at| first.wrapping_add(at * ATTRIBUTE_BYTES)) {
        if int_at(call, attribute)? == COOPERATIVE && int_at(call, attribute.wrapping_add(VALUE_OFFSET))? != 0 {
            return Some(true);
        }
    }
    Some(false)
}

fn int_at(call: &CheckedCall, address: u64) -> Option<u32> {
    call.read_memory(|memory| Some(u32::from_ne_bytes(memory.bytes(address, size_of::<u32>())?.try_into().ok()?)))?
}
