"""Outside jit, two lines share one compiled division. Only the second divides 0 by 0."""

# RULE: non-finite
# NEEDS: --values

import os
import sys

# Tuning would only make the recording larger.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
import jax
import numpy

FIXED = "--fixed" in sys.argv
counts = jax.device_put(numpy.arange(16, dtype="f") + FIXED)
halves = counts / (counts + 1)
shares = halves / counts  # BUG
print(float(shares.sum()))
