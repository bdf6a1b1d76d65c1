//! RMM, from which cuDF and the rest of RAPIDS take their memory.

use super::facts::{Facts, Fix};
use cutrace_wire::libraries::Framework;
use cutrace_wire::pool::Pool;

pub const FACTS: Facts = Facts {
    libraries: Some(Framework::Rmm),
    pool: Some(Pool::Rmm),
    is_pool_size_fixed: true,
    fixes: &[
        (
            Fix::Wait,
            "make the later stream wait with `cudaStreamWaitEvent`, or call `synchronize()` on the earlier one: a buffer is ready only on the stream that it was made on",
        ),
        (
            Fix::KeepForStream,
            "call `buffer.set_stream(stream)` with the stream that uses it last, or keep the buffer until that stream has finished",
        ),
        (Fix::KeepForGraph, "keep every buffer that a graph uses for as long as the graph is launched"),
        (
            Fix::KeepForCall,
            "keep the buffer, or the cuDF column or table that owns it, for as long as its pointer or a view of it is in use",
        ),
        (Fix::WaitOnHost, "call `stream.synchronize()` before using the data"),
        (
            Fix::Defragment,
            "give the pool all its memory at once with `initial_pool_size`, or use `rmm.mr.CudaAsyncMemoryResource()`",
        ),
        (
            Fix::HoldLess,
            "drop what is no longer needed, or raise `maximum_pool_size`; cuDF moves data to the host with `CUDF_SPILL=on`",
        ),
    ],
    ..Facts::NONE
};
