"""A branch in a loop takes the log of a balance that falls below zero in the fifth round."""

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


def spend(balance, costs):
    balance = balance - costs
    floor = 1e-3 if FIXED else -1e9
    score = jax.lax.cond(
        costs[0] > 0,
        lambda: jnp.log(jnp.maximum(balance, floor)),  # BUG
        lambda: jnp.cumsum(balance),
    )
    return balance, score


@jax.jit
def simulate(costs):
    _, scores = jax.lax.scan(spend, jnp.full(32, 4.5), costs)
    return scores.mean(0) * 2


print(numpy.asarray(simulate(numpy.ones((8, 32), "f")))[:2])
