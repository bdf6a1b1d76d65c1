"""A numba kernel on a CuPy array takes the right neighbour of its last element."""

# RULE: out-of-bounds
# NEEDS: --kernels
import sys

import cupy
import numpy
from numba import cuda

# numba's compiler refers to this alias, which NumPy 2.5 has removed.
numpy.row_stack = numpy.vstack


@cuda.jit(lineinfo=True)
def differences(values, out):
    at = cuda.grid(1)
    if at < out.size:
        out[at] = values[at + 1] - values[at]


FIXED = "--fixed" in sys.argv
values, out = cupy.ones(1000, "f"), cupy.empty(999 if FIXED else 1000, "f")
differences[256, 4](values, out)  # BUG
print(out.sum())
