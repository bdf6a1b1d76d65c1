"""A raw kernel is given a stride that is far too large, between CuPy's own kernels."""

# RULE: kernel-fault
import sys

import cupy

FIXED = "--fixed" in sys.argv
SOURCE = 'extern "C" __global__ void spread(float *out, long long stride) { out[threadIdx.x * stride] = 1; }'
spread = cupy.RawKernel(SOURCE, "spread")
for stride in 1, 2 if FIXED else 1 << 36:
    values = cupy.sqrt(cupy.arange(64, dtype="f") + 1).cumsum()
    spread((1,), (32,), (values, cupy.int64(stride)))  # BUG
    print((values * 2).sum())
