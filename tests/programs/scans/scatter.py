"""A scatter in one of XLA's graphs adds with atomics, so its sums differ from run to run."""

import jax
import jax.numpy as jnp
import numpy


@jax.jit
def totals(x, bins):
    y = jnp.tanh(x) * 3
    sums = jnp.zeros(4).at[bins].add(y)
    return jnp.cumsum(jnp.sin(sums) * jnp.arange(4)), y.sum()


x = numpy.random.default_rng(0).normal(size=1 << 20).astype("f")
print(totals(x, numpy.arange(1 << 20) % 4))
