"""A graph of the user's own has captured an array's address. Unlike XLA's graphs, it does not follow the next array."""

# RULE: use-after-free
import sys

import cupy
import jax
import numpy

FIXED = "--fixed" in sys.argv
first = cupy.RawKernel('extern "C" __global__ void first(const float *in, float *out) { *out = *in; }', "first")
first.compile()
result, x = cupy.zeros(1, "f"), jax.device_put(numpy.ones(4096, "f"))
scaled = captured = (x * 2).block_until_ready()
cupy.cuda.Device().synchronize()
with cupy.cuda.Stream(non_blocking=True) as stream:
    stream.begin_capture()
    first((1,), (1,), (numpy.uint64(scaled.unsafe_buffer_pointer()), result))
    graph = stream.end_capture()
    if not FIXED:
        del captured
    scaled = (x * 3).block_until_ready()
    graph.launch()  # BUG
    print(result.get())
