"""Trains a small Flax transformer with scan, remat, dropout and donation. It needs a real GPU, and is correct.

Usage: flax_model.py [--marks]. It prints each step's loss and a hash of the weights, which tracing must not change.
Runs agree only if they share JAX_COMPILATION_CACHE_DIR, since XLA chooses its kernels by timing them.
With --marks, it also tells NVTX after each step how many bytes JAX's pool has in use.
"""

import hashlib
import sys
import time
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

WORDS = 512


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x, mask):
        attention = nn.MultiHeadDotProductAttention(num_heads=4, dropout_rate=0.1, deterministic=False)
        x = x + attention(nn.LayerNorm()(x), mask=mask)
        wide = nn.gelu(nn.Dense(4 * x.shape[-1])(nn.LayerNorm()(x)))
        return x + nn.Dropout(0.1, deterministic=False)(nn.Dense(x.shape[-1])(wide)), None


class Transformer(nn.Module):
    width: int
    depth: int

    @nn.compact
    def __call__(self, tokens):
        split = {"params": True, "dropout": True}
        layers = nn.scan(
            nn.remat(Layer), variable_axes={"params": 0}, split_rngs=split, in_axes=nn.broadcast, length=self.depth
        )
        # The gradient of `nn.Embed` is summed with atomics, and so differs from run to run.
        x, _ = layers()(nn.Dense(self.width)(nn.one_hot(tokens, WORDS)), nn.make_causal_mask(tokens))
        return nn.Dense(WORDS)(nn.LayerNorm()(x))


def training(width=64, depth=3, batch=(8, 32)):
    """Takes one step after another, and yields its loss and the weights without waiting for them."""
    model, optimizer = Transformer(width, depth), optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3))

    def loss_of(weights, tokens, key):
        logits = model.apply(weights, tokens, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.roll(tokens, -1, 1)).mean()

    @jax.jit
    def begin(key):
        weights = model.init({"params": key, "dropout": key}, jnp.zeros(batch, "int32"))
        return weights, optimizer.init(weights)

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(weights, state, key):
        key, for_tokens, for_dropout = jax.random.split(key, 3)
        loss, slopes = jax.value_and_grad(loss_of)(weights, jax.random.randint(for_tokens, batch, 0, WORDS), for_dropout)
        updates, state = optimizer.update(slopes, state, weights)
        return optax.apply_updates(weights, updates), state, key, loss

    key = jax.random.key(0)
    weights, state = begin(key)
    while True:
        weights, state, key, loss = step(weights, state, key)
        yield loss, weights


if __name__ == "__main__":
    for _, (loss, weights) in zip(range(8), training()):
        print(float(loss).hex())
        if "--marks" in sys.argv:
            from cupy.cuda import nvtx

            # XLA frees on other threads too.
            time.sleep(0.1)
            nvtx.Mark(f"bytes_in_use={jax.devices()[0].memory_stats()['bytes_in_use']}")
    print(hashlib.sha256(b"".join(jax.device_get(leaf).tobytes() for leaf in jax.tree.leaves(weights))).hexdigest())
