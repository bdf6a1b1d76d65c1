"""A Pallas kernel's last program stores a whole tile, though the array ends inside it."""

# RULE: out-of-bounds
# NEEDS: --kernels
import sys

import jax
import jax.numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import triton

FIXED = "--fixed" in sys.argv
LENGTH, TILE = 1000, 128


def count(out):
    at = pallas.program_id(0) * TILE + jnp.arange(TILE)
    triton.store(out.at[at], at, mask=at < LENGTH if FIXED else None)


shape, grid = jax.ShapeDtypeStruct((LENGTH,), "int32"), (pallas.cdiv(LENGTH, TILE),)
counted = jax.jit(pallas.pallas_call(count, out_shape=shape, grid=grid, compiler_params=triton.CompilerParams()))
print(jax.device_get(counted())[-1])  # BUG
