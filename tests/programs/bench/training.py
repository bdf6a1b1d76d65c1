"""A small transformer whose steps are bound by launches, which is the worst case for a tracer.

For each number on stdin, runs that many steps and prints the median of their milliseconds. With LARGE=1 in the environment
the model is wide and runs in bfloat16, so that the GPU sets the pace. With ANOMALY=1, PyTorch's anomaly mode is on.
One step before the first turn is in the NVTX range `chosen`, for a capture range.
"""

import contextlib
import os
import statistics
import sys
import time

import torch

LARGE = "LARGE" in os.environ
rows, length, width, heads, depth = (16, 1024, 1536, 12, 3) if LARGE else (8, 128, 256, 8, 6)
layer = torch.nn.TransformerEncoderLayer(width, heads, 4 * width, batch_first=True)
model = torch.nn.TransformerEncoder(layer, depth).cuda()
optimizer = torch.optim.AdamW(model.parameters())
inputs = torch.randn(rows, length, width, device="cuda")
torch.autograd.set_detect_anomaly("ANOMALY" in os.environ)


def step() -> float:
    start = time.perf_counter()
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16) if LARGE else contextlib.nullcontext():
        loss = model(inputs).square().mean()
    loss.backward()
    optimizer.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


# Waking autograd's thread on another core costs more than tracing does, and varies with what else is running.
torch.autograd.set_multithreading_enabled(False)
step()
with torch.cuda.nvtx.range("chosen"):
    step()
for line in sys.stdin:
    print(f"step_ms={statistics.median(step() for _ in range(int(line)))}", flush=True)
    # The first turn warms up, and all processes take it at once. After it they share one core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
