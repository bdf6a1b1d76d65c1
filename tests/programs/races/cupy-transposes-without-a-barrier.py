"""A kernel without line information reads a tile by columns before all of its rows are written."""

# RULE: kernel-race
# NEEDS: --races
import sys

import cupy

SOURCE = """
extern "C" __global__ void transpose(float *values) {
    __shared__ float tile[32][33];
    tile[threadIdx.y][threadIdx.x] = values[threadIdx.y * 32 + threadIdx.x];
    BARRIER;
    values[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
"""
FIXED = "--fixed" in sys.argv
transpose = cupy.RawKernel(SOURCE.replace("BARRIER", "__syncthreads()" if FIXED else ""), "transpose")
values = cupy.arange(1024, dtype="f")
transpose((1,), (32, 32), (values,))  # BUG
print(values.sum())
