"""A kernel of the user's own gets the address of an array that nothing keeps alive."""

# RULE: use-after-free
import sys

import cupy
import jax
import numpy

FIXED = "--fixed" in sys.argv
first = cupy.RawKernel('extern "C" __global__ void first(const float *in, float *out) { *out = *in; }', "first")
result, x = cupy.zeros(1, "f"), jax.device_put(numpy.ones(4096, "f"))
doubled = (x * 2).block_until_ready()
address = doubled.unsafe_buffer_pointer()
if not FIXED:
    del doubled
first((1,), (1,), (numpy.uint64(address), result))  # BUG
print(result.get())
