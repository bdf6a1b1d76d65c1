"""A numba kernel computes an entropy without leaving out the empty bins."""

# RULE: non-finite
# NEEDS: --values
import math
import sys

import numpy
from numba import cuda

# numba's compiler refers to this alias, which NumPy 2.5 has removed.
numpy.row_stack = numpy.vstack


@cuda.jit
def entropy(shares, terms):
    at = cuda.grid(1)
    terms[at] = -shares[at] * math.log(shares[at])


shares = cuda.to_device(numpy.linspace(1e-9 if "--fixed" in sys.argv else 0, 1, 64, dtype=numpy.float32))
terms = cuda.device_array_like(shares)
entropy[1, 64](shares, terms)  # BUG
print(terms.copy_to_host().sum())
