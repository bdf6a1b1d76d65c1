"""DLPack makes only the importing stream wait for JAX's result, and another stream reads it."""

# RULE: stream-race
import sys

import cupy
import jax
import numpy

FIXED = "--fixed" in sys.argv
importing, side = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
settle = jax.jit(lambda x: jax.numpy.cos(jax.numpy.linalg.matrix_power(x, 1 << 10)))
jax.config.update("jax_default_matmul_precision", "highest")
x = jax.device_put(numpy.eye(4096, dtype="f"))
with side:
    copy = cupy.empty(x.shape, "f")
for _ in range(2):
    with side if FIXED else importing:
        view = cupy.from_dlpack(settle(x))
    with side:
        cupy.copyto(copy, view)  # BUG
    cupy.cuda.Device().synchronize()
