"""JAX imports a buffer once. CuPy then refills it on a stream of its own, and JAX reads it without a wait."""

# RULE: stream-race
import sys

import cupy
import jax

FIXED = "--fixed" in sys.argv
total = jax.jit(lambda x: x.sum())
with cupy.cuda.Stream(non_blocking=True) as side:
    buffer = cupy.zeros(1 << 20, "f")
    batch = jax.dlpack.from_dlpack(buffer)
    total(batch).block_until_ready()
    for step in range(3):
        buffer.data.memset_async(step, buffer.nbytes)
        if FIXED:
            side.synchronize()
        print(total(batch))  # BUG
