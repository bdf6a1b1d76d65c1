"""A root of a negative pixel is NaN. Two convolutions and an attention pass it on, and are not to blame."""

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


@jax.jit
def encode(images, kernel):
    images = jnp.sqrt(jnp.abs(images) if FIXED else images)  # BUG
    for _ in range(2):
        images = jax.lax.conv(images, kernel, (1, 1), "SAME")
    tokens = images.reshape(2, 64, 4, 64).astype("bfloat16")
    mixed = jax.nn.dot_product_attention(tokens, tokens, tokens, implementation="cudnn")
    return mixed.astype("f").var()


images, kernel = numpy.ones((2, 16, 32, 32), "f"), numpy.full((16, 16, 3, 3), 0.01, "f")
print(float(encode(images, kernel)))
images[1, 2, 3, 4] = -1
print(float(encode(images, kernel)))
