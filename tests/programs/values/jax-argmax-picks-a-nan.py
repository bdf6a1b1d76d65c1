"""A Pallas kernel normalizes a row of zeros, and the NaNs decide a class."""

# RULE: non-finite
# NEEDS: --values

import os
import sys

# Tuning would only make the recording larger.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
import jax
import numpy
from jax.experimental import pallas
from jax.experimental.pallas import triton

FIXED = "--fixed" in sys.argv


def normalize(votes, shares):
    shares[...] = votes[...] / (votes[...].sum(1, keepdims=True) + FIXED)


@jax.jit
def classify(votes):
    shape = jax.ShapeDtypeStruct(votes.shape, votes.dtype)
    shares = pallas.pallas_call(normalize, out_shape=shape, compiler_params=triton.CompilerParams())(votes)  # BUG
    return shares.argmax(1)


print(classify(numpy.tril(numpy.ones((16, 16), "f"), -1)))
