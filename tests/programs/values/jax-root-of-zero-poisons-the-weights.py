"""A penalty is the norm of weights that begin at zero. Its gradient is NaN, and the program never looks at one."""

# RULE: non-finite
# NEEDS: --values
import os
import sys

# Tuning would only make the recording larger.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
import jax
import jax.numpy as jnp
import numpy

FIXED = "--fixed" in sys.argv


def loss(weights, x):
    hidden = jnp.tanh(x @ weights["first"] + weights["bias"])
    error = jnp.square(hidden @ weights["second"] - 1).mean()
    size = jnp.sqrt(jnp.square(weights["bias"]).sum() + (1e-9 if FIXED else 0))  # BUG
    return error + size / 100


def step(weights, x):
    return jax.tree.map(lambda weight, slope: weight - slope / 10, weights, jax.grad(loss)(weights, x))


step = jax.jit(step, donate_argnums=0)
first, second, x = numpy.random.default_rng(0).normal(size=(3, 64, 64)).astype("f")
weights = jax.device_put({"first": first, "second": second, "bias": numpy.zeros(64, "f")})
for _ in range(4):
    weights = step(weights, x)
jax.block_until_ready(weights)
