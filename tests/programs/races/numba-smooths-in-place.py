"""A numba kernel averages each element with its neighbour, in the array that it reads."""

# RULE: kernel-race
# NEEDS: --races
import sys

import cupy
import numpy
from numba import cuda

# numba's compiler refers to this alias, which NumPy 2.5 has removed.
numpy.row_stack = numpy.vstack


@cuda.jit(lineinfo=True)
def smooth(values, out):
    at = cuda.grid(1)
    if at + 1 < values.size:
        mean = (values[at] + values[at + 1]) / 2
        out[at] = mean


FIXED = "--fixed" in sys.argv
values = cupy.arange(1 << 16, dtype="f")
smooth[256, 256](values, cupy.zeros_like(values) if FIXED else values)  # BUG
print(values.sum())
