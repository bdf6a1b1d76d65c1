"""An array goes back to JAX's pool while CuPy's stream still reads it, and JAX's next result gets its bytes."""

# RULE: unordered-free
import sys

import cupy
import jax
import numpy

FIXED = "--fixed" in sys.argv
double, x = jax.jit(lambda x: x * 2), jax.device_put(numpy.ones(1 << 20, "f"))
with cupy.cuda.Stream(non_blocking=True) as side:
    copy = cupy.empty(1 << 20, "f")
    for _ in range(3):
        # JAX takes a dropped view back only at its next call.
        view = cupy.from_dlpack(double(x).block_until_ready())  # BUG
        cupy.copyto(copy, view)
        if FIXED:
            side.synchronize()
        del view
    side.synchronize()
