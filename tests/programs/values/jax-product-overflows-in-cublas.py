"""A product of halves overflows in cuBLAS, inside a graph, and a softmax makes NaNs of it."""

# RULE: non-finite
# NEEDS: --values
import os
import sys

# Tuning would only make the recording larger.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
import jax
import jax.numpy as jnp
import numpy

FIXED = "--fixed" in sys.argv


@jax.jit
def attend(queries, keys, values):
    queries = jnp.tanh(queries) * (1 if FIXED else 40)
    scores = queries @ keys.T  # BUG
    mixed = jax.nn.softmax(scores) @ values
    return jnp.tanh(mixed @ values.T).astype("f").std()


ones = numpy.ones((128, 64), "float16")
kept = [attend(ones, ones * 40, ones) for _ in range(3)]
print(float(kept[-1]))
