"""A table of pointers outlives one of its arrays, and the pool has handed out another since."""

# RULE: use-after-free
# NEEDS: --kernels
import sys

import cupy

SOURCE = 'extern "C" __global__ void firsts(float **table, float *out) { out[threadIdx.x] = *table[threadIdx.x]; }'

FIXED = "--fixed" in sys.argv
arrays = [cupy.ones(1000, "f") for _ in range(4)]
table, out = cupy.array([array.data.ptr for array in arrays], "u8"), cupy.empty(4, "f")
if not FIXED:
    del arrays[2]
other = cupy.zeros(1000, "f")
cupy.RawKernel(SOURCE, "firsts")((1,), (4,), (table, out))  # BUG
print(out.tolist())
