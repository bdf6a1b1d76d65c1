"""A column minus a row makes a square, where a vector was meant."""

# RULE: out-of-memory
import os
import sys

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.005"
import jax
import numpy

FIXED = "--fixed" in sys.argv
predicted = jax.device_put(numpy.ones((1 << 16,) if FIXED else (1 << 16, 1), "f"))
wanted = jax.device_put(numpy.ones(1 << 16, "f"))
errors = predicted - wanted  # BUG
print(float(errors.sum()))
