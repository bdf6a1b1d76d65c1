"""A Pallas kernel reads what cuBLAS and copies have written earlier in the same graph, over new arrays at each replay."""

# NEEDS: --kernels
import jax
import jax.numpy as jnp
import numpy
from jax.experimental import pallas
from jax.experimental.pallas import triton


def double(x, out):
    out[...] = x[...] * 2


tile, shape = pallas.BlockSpec((32, 256), lambda i: (i, 0)), jax.ShapeDtypeStruct((256, 256), "bfloat16")
doubled = pallas.pallas_call(
    double, out_shape=shape, grid=(8,), in_specs=[tile], out_specs=tile, compiler_params=triton.CompilerParams()
)


@jax.jit
def layers(x):
    for _ in range(3):
        x = doubled(x @ x)
    return jax.lax.fori_loop(0, 2, lambda _, x: doubled(x), x)


for _ in range(3):
    print(jax.device_get(layers(jax.device_put(numpy.eye(256, dtype=jnp.bfloat16))))[0, 0])
