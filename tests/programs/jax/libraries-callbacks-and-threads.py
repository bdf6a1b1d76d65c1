"""Work that XLA hands to NVIDIA's libraries, to the host and to other streams, from two threads that do not wait for it."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy

device = jax.devices()[0]
pinned, on_device = (jax.sharding.SingleDeviceSharding(device, memory_kind=kind) for kind in ("pinned_host", "device"))


@jax.jit
def mixed(x):
    solved = jnp.linalg.solve(x @ x.T + 64 * jnp.eye(64), x)
    ordered = jnp.sort(jnp.fft.rfft(solved).real.ravel())
    halved = jax.lax.while_loop(lambda it: jnp.abs(it).max() > 0.01, lambda it: it / 2, ordered)
    chosen = jax.lax.cond(x[0, 0] > 0, jnp.cumsum, jnp.negative, halved)
    return jax.pure_callback(numpy.tanh, jax.ShapeDtypeStruct(chosen.shape, chosen.dtype), chosen)


def work(seed):
    batches = numpy.random.default_rng(seed).normal(size=(4, 64, 64)).astype("f")
    parked = [jax.device_put(mixed(jax.device_put(batch)), pinned) for batch in batches]
    return [jax.device_get(jax.device_put(result, on_device)).sum() for result in parked]


print(work(0), *ThreadPoolExecutor(2).map(work, [1, 2]))
