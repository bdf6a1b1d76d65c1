//! XLA, which runs JAX's programs.

use super::facts::{Facts, Fix};
use cutrace_wire::libraries::{Framework, LibraryRole, is_library_kernel};
use cutrace_wire::pool::Pool;

pub const FACTS: Facts = Facts {
    libraries: Some(Framework::Xla),
    pool: Some(Pool::Xla),
    known_as: Some("JAX (XLA)"),
    orders_own_streams: true,
    rebinds_graphs: true,
    has_pinned_pool: true,
    defers_errors: true,
    is_pool_size_fixed: true,
    fixes: &[
        (
            Fix::Wait,
            "call `from_dlpack` on the stream that uses the array, and again after each change; or first wait with `block_until_ready()` or the other stream's `synchronize()`",
        ),
        (
            Fix::KeepForStream,
            "keep the array, or its view from DLPack, until the other stream has finished: JAX waits only for its own streams",
        ),
        (
            Fix::KeepForGraph,
            "keep every array that a graph uses for as long as the graph is launched, and do not donate it: each JAX operation makes a new array",
        ),
        (
            Fix::KeepForCall,
            "keep a reference to the array for as long as its `unsafe_buffer_pointer()` is in use, or share it with `from_dlpack`",
        ),
        (Fix::WaitOnHost, "call `block_until_ready()` on the array before using it"),
        (
            Fix::Defragment,
            "leave `XLA_PYTHON_CLIENT_PREALLOCATE` on and make long-lived arrays first, or set `XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async`",
        ),
        (
            Fix::HoldLess,
            "drop what is no longer needed, move it to the host with `jax.device_get`, or reuse it with `donate_argnums`; `XLA_PYTHON_CLIENT_MEM_FRACTION` sets the pool's size",
        ),
        (Fix::LaunchLess, "put the whole step under one `jax.jit`, and its loops in `jax.lax.scan`"),
    ],
    launchers: &["jax/"],
    compilers: &["/jax/_src/compiler.py"],
    is_own_launch: |launch| {
        !LibraryRole::OwnKernels.fits(launch.caller) || is_library_kernel(launch.caller, launch.kernel.as_bytes())
    },
    ..Facts::NONE
};
