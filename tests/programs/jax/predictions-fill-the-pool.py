"""Each batch's logits are kept on the device. JAX runs ahead, so the program hears of the refusal only some calls later."""

# RULE: out-of-memory
import os
import sys

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.005"
import jax
import numpy

FIXED = "--fixed" in sys.argv
predict = jax.jit(lambda x: x[:, None] * x[None])
best = jax.jit(lambda logits: logits.max(1))
count = jax.devices()[0].memory_stats()["bytes_limit"] // (4 * 4096**2) + 1
kept, scores = [], []
for batch in range(count):
    logits = predict(jax.device_put(numpy.full(4096, batch, "f")))  # BUG
    scores.append(best(logits))
    kept.append(jax.device_get(logits) if FIXED else logits)
weights = jax.device_put(numpy.ones(count, "f"))
print(sum(float(score[0]) for score in jax.device_get(scores)) / len(weights))
