//! CuPy.

use super::facts::{Facts, Fix};
use super::kernel_role;
use cutrace_wire::libraries::Framework;
use cutrace_wire::pool::Pool;

pub const FACTS: Facts = Facts {
    libraries: Some(Framework::CuPy),
    pool: Some(Pool::CuPy),
    shows_rounded_size: true,
    fixes: &[
        (Fix::Wait, "call `later.wait_event(earlier.record())` on the two streams before the later work"),
        (
            Fix::KeepForStream,
            "keep the array until the other stream has finished, or first call `own.wait_event(other.record())` on the streams",
        ),
        (
            Fix::KeepForGraph,
            "keep every array that a graph uses, temporaries too, for as long as the graph is launched",
        ),
        (Fix::KeepForCall, "keep a reference to the array for as long as its `data.ptr` is in use"),
        (Fix::WaitOnHost, "call `stream.synchronize()` before using the array"),
        (
            Fix::Defragment,
            "allocate long-lived arrays before short-lived ones, or call `cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)`",
        ),
        (
            Fix::KeepOnDevice,
            "keep the value in an array, as with `cupy.where`, and call `.get()`, `float()` or `bool()` only now and then",
        ),
        (Fix::Pin, "make the host's array with `cupyx.empty_pinned`, and copy with `set` or `get(out=...)`"),
        (Fix::KeepCache, "leave CuPy's memory pool on, and do not call `free_all_blocks()` in a loop"),
        (Fix::LaunchLess, "join the operations with `cupy.fuse` or an `ElementwiseKernel`, or capture them in a graph"),
    ],
    launchers: &["cupyx/jit/"],
    is_own_launch: |launch| {
        ["cupy", "_ZN3cub", "_ZN6thrust"].iter().any(|start| launch.kernel.starts_with(start))
            || launch.python_file.starts_with("cupy/")
    },
    kernel_role: |name| kernel_role::of_operator(name.strip_prefix("cupy_")?),
    ..Facts::NONE
};
