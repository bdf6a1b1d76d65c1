"""XLA replays its graphs over new arrays at old addresses. After each step, NVTX is told how many bytes the pool has in use."""

import time

import jax
import jax.numpy as jnp
import numpy
from cupy.cuda import nvtx


def loss(weights, x):
    x, _ = jax.lax.scan(jax.checkpoint(lambda x, layer: (jax.nn.softmax(x @ layer) + x, None)), x, weights)
    return x.var()


slopes_of = jax.jit(jax.grad(loss))
descend = jax.jit(lambda weights, slopes: weights - slopes / (1 + jnp.linalg.norm(slopes)), donate_argnums=0)
weights, kept = jax.device_put(numpy.full((3, 64, 64), 0.01, "f")), []
for step in range(6):
    slopes = slopes_of(weights, jax.device_put(numpy.eye(33, 64, step, "f")))
    weights = descend(weights, slopes)
    kept += [jax.device_get(slopes), slopes][: step % 3]
    del slopes
    weights.block_until_ready()
    # XLA frees on other threads too.
    time.sleep(0.1)
    nvtx.Mark(f"bytes_in_use={jax.devices()[0].memory_stats()['bytes_in_use']}")
