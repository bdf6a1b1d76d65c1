"""The pool is too full for the buffers with which the compiler times its kernels. The program makes room, and goes on."""

import contextlib
import os

os.environ.update(XLA_PYTHON_CLIENT_MEM_FRACTION="0.005", XLA_FLAGS="")
import jax
import jax.numpy as jnp

ballast = jnp.zeros(jax.devices()[0].memory_stats()["bytes_limit"] - (12 << 20), "uint8").block_until_ready()
images, filters = jax.ShapeDtypeStruct((8, 32, 32, 32), "float32"), jax.ShapeDtypeStruct((32, 32, 3, 3), "float32")
with contextlib.suppress(jax.errors.JaxRuntimeError):
    jax.jit(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME")).lower(images, filters).compile()
del ballast
print(jnp.ones(4).sum())
