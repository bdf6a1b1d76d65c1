//! Each framework's own way to fix a mistake.

use cutrace_wire::pool::Pool;

#[derive(Clone, Copy)]
pub enum Fix {
    /// One stream has to wait for another.
    Wait,
    /// A block has to outlast its use on another stream.
    KeepForStream,
    KeepForGraph,
    KeepForCall,
    /// The host has to wait for a copy.
    WaitOnHost,
    /// Small blocks must not keep large segments from being given back.
    Defragment,
}

/// `None` where the rule's own help serves.
pub fn help(fix: Fix, framework: Pool) -> Option<&'static str> {
    Some(match (framework, fix) {
        (Pool::PyTorch, Fix::Wait) => "call `later.wait_stream(earlier)` on the two streams before the later work",
        (Pool::PyTorch, Fix::KeepForStream) => {
            "call `tensor.record_stream(stream)` with the other stream before the tensor is dropped"
        }
        (Pool::PyTorch, Fix::KeepForGraph) => {
            "keep every tensor that a graph uses for as long as the graph is replayed, and change it in place with `copy_`"
        }
        (Pool::PyTorch, Fix::KeepForCall) => "keep a reference to the tensor for as long as its `data_ptr()` is in use",
        (Pool::CuPy, Fix::Wait) => "call `later.wait_event(earlier.record())` on the two streams before the later work",
        (Pool::CuPy, Fix::KeepForStream) => {
            "keep the array until the other stream has finished, or first call `own.wait_event(other.record())` on the streams"
        }
        (Pool::CuPy, Fix::KeepForGraph) => {
            "keep every array that a graph uses, temporaries too, for as long as the graph is launched"
        }
        (Pool::CuPy, Fix::KeepForCall) => "keep a reference to the array for as long as its `data.ptr` is in use",
        (Pool::PyTorch, Fix::WaitOnHost) => {
            "call `torch.cuda.current_stream().synchronize()` before using the tensor, or leave out `non_blocking=True`"
        }
        (Pool::CuPy, Fix::WaitOnHost) => "call `stream.synchronize()` before using the array",
        (Pool::PyTorch, Fix::Defragment) => {
            "set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or allocate long-lived tensors before short-lived ones"
        }
        (Pool::CuPy, Fix::Defragment) => {
            "allocate long-lived arrays before short-lived ones, or call `cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)`"
        }
        _ => return None,
    })
}
