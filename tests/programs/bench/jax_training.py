"""The Flax model of `outside/`, at a size where its steps are bound by launches, which is the worst case for a tracer.

For each number on stdin, runs that many steps and prints the median of their milliseconds.
"""

import os
import statistics
import sys
import time
from pathlib import Path

# Many of these processes share the GPU.
os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.03"
sys.path.append(str(Path(__file__).resolve().parent.parent / "outside"))
from flax_model import training

steps = training(width=256, depth=6, batch=(8, 128))


def step() -> float:
    start = time.perf_counter()
    next(steps)[0].block_until_ready()
    return (time.perf_counter() - start) * 1000


for line in sys.stdin:
    print(f"step_ms={statistics.median(step() for _ in range(int(line)))}", flush=True)
