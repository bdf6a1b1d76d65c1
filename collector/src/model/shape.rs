//! Sizes that follow from a call's arguments.

use super::{Call, Class};
use cutrace_wire::api::{Role, Side};

/// The bytes in one channel of a `CUarray_format`, for the plain integer and floating-point formats.
fn channel_bytes(format: u64) -> u64 {
    match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => 0,
    }
}

pub fn allocated_bytes(class: Class, call: &Call) -> u64 {
    let value = |role| call.value(role).unwrap_or(0);
    call.value(Role::Bytes).unwrap_or_else(|| {
        let row = match class {
            Class::Memory(_) => value(Role::Pitch(Side::Dst)),
            Class::Handle(_) => value(Role::Width)
                .saturating_mul(value(Role::Channels))
                .saturating_mul(channel_bytes(value(Role::Format))),
        };
        row.saturating_mul(value(Role::Height).max(1)).saturating_mul(value(Role::Depth).max(1))
    })
}
