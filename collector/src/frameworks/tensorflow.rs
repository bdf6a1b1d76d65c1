//! TensorFlow.

use super::facts::{Facts, Fix};
use cutrace_wire::libraries::Framework;
use cutrace_wire::pool::Pool;

pub const FACTS: Facts = Facts {
    libraries: Some(Framework::TensorFlow),
    pool: Some(Pool::TensorFlow),
    orders_own_streams: true,
    // It has XLA inside, for `jit_compile`.
    rebinds_graphs: true,
    has_pinned_pool: true,
    is_pool_size_fixed: true,
    fixes: &[
        (
            Fix::Wait,
            "`tf.experimental.dlpack` orders no streams: first call `tf.test.experimental.sync_devices()` or the other stream's `synchronize()`; in a custom op, use `context->eigen_gpu_device().stream()`",
        ),
        (
            Fix::KeepForStream,
            "keep the tensor, or its view from DLPack, until the other stream has finished: TensorFlow waits only for its own streams",
        ),
        (Fix::KeepForGraph, "keep every tensor that a CUDA graph uses for as long as the graph is launched"),
        (Fix::KeepForCall, "keep a reference to the tensor for as long as its address is in use"),
        (Fix::WaitOnHost, "call `tf.test.experimental.sync_devices()` before using the tensor"),
        (Fix::Defragment, "set `TF_GPU_ALLOCATOR=cuda_malloc_async`, or leave memory growth off"),
        (
            Fix::HoldLess,
            "drop what is no longer needed, or move it to the host with `.numpy()`; a `tf.GradientTape` keeps every tensor that it has recorded",
        ),
    ],
    headers: &["/include/tensorflow/", "/include/xla/", "/include/tsl/"],
    ..Facts::NONE
};
