"""NaNs that are data, that are asked for or that are masked, and the infinities of a mask."""

# NEEDS: --values
import os

# Tuning would only make the recording larger.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
import jax
import jax.numpy as jnp
import numpy


@jax.jit
def masked(x):
    logs = jax.lax.optimization_barrier(jnp.log(x))
    scores = jnp.where(jnp.tri(len(x), dtype=bool), x @ x.T, -jnp.inf)
    return jnp.where(x > 0, logs, 0).sum() + jax.nn.softmax(scores).sum(), jnp.nanargmax(logs), jnp.nanmedian(logs)


@jax.jit
def blanked(x):
    return jnp.where(x > 0, x, jnp.nan).cumsum(0)


x = numpy.random.default_rng(0).normal(size=(64, 64)).astype("f")
for _ in range(3):
    print(jax.device_get(masked(x)), numpy.isnan(blanked(x)).sum())
gaps = numpy.where(x > 2, numpy.nan, x).astype(jnp.bfloat16)
print(numpy.isnan(jax.jit(lambda a, b: a @ b)(gaps, x.astype(jnp.bfloat16))).sum())
counts = jax.device_put(numpy.arange(8, dtype="f"))
print(float(jnp.where(counts > 0, counts / counts / counts, 0).sum()))
