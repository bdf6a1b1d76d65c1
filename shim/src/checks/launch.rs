//! The arguments of a kernel's launch, or of its node in a graph.

use super::checked_call::{CallValues, CheckedCall, PER_THREAD_STREAM};
use crate::capture::kernels::packed;
use crate::os;
use cutrace_wire::api::{Kind, Role};
use cutrace_wire::record::MAX_PARAMETER_BYTES;
use std::cell::Cell;

/// The grid, and the block.
pub type Shape = [u32; 6];

pub struct Launch {
    /// The kernel's handle, or 0.
    pub kernel: u64,
    pub shape: Shape,
    pub stream: u64,
    pub shared_bytes: u64,
}

impl Launch {
    pub fn of(values: &CallValues) -> Self {
        let mut launch = Self { kernel: 0, shape: [1; 6], stream: 0, shared_bytes: 0 };
        for (role, value) in values.all() {
            match role {
                // A graph's node has a field for each kind of handle.
                Role::Kernel if launch.kernel == 0 => launch.kernel = value,
                Role::Grid(axis) => launch.shape[usize::from(axis)] = value as u32,
                Role::Block(axis) => launch.shape[3 + usize::from(axis)] = value as u32,
                Role::Use(Kind::Stream) => launch.stream = value,
                Role::SharedBytes => launch.shared_bytes = value,
                _ => {}
            }
        }
        launch
    }
}

/// The parameters of a launch that is about to be made, as the kernel gets them. `layout` has the offset and the size of each.
pub fn read_parameters(call: &CheckedCall, layout: &[(usize, usize)]) -> Option<Vec<u8>> {
    let launch = call.inputs()?;
    call.read_memory(|memory| {
        let Some(pointers @ 1..) = launch.value(Role::Params) else {
            return packed(launch.value(Role::Extra)?, memory).map(Vec::from);
        };
        let length = layout.iter().map(|(offset, size)| offset.saturating_add(*size)).max();
        let mut bytes = vec![0; length.filter(|length| *length <= MAX_PARAMETER_BYTES)?];
        for (&(offset, size), pointer) in layout.iter().zip((pointers..).step_by(8)) {
            let address = memory.word(pointer)?;
            bytes[offset..][..size].copy_from_slice(memory.bytes(address, size)?);
        }
        Some(bytes)
    })?
}

thread_local! {
    /// The green context that was current when the thread last asked, or 0.
    pub static GREEN_CONTEXT: Cell<u64> = const { Cell::new(0) };
}

/// Tells streams apart within a context. All threads' per-thread streams have the same handle, and so have the default
/// streams of the context and of its green contexts.
#[derive(PartialEq, Eq, Hash)]
pub struct StreamKey {
    stream: u64,
    thread: u32,
    green_context: u64,
}

impl StreamKey {
    pub fn of(stream: u64) -> Self {
        let thread = if stream == PER_THREAD_STREAM { os::thread::id() } else { 0 };
        Self { stream, thread, green_context: if stream <= PER_THREAD_STREAM { GREEN_CONTEXT.get() } else { 0 } }
    }
}
