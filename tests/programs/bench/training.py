"""A small transformer whose steps are bound by launches, which is the worst case for a tracer.

For each number on stdin, runs that many steps and prints the median of their milliseconds.
"""

import os
import statistics
import sys
import time

import torch

model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True), 6).cuda()
optimizer = torch.optim.AdamW(model.parameters())
inputs = torch.randn(8, 128, 256, device="cuda")


def step() -> float:
    start = time.perf_counter()
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


# Waking autograd's thread on another core costs more than tracing does, and varies with what else is running.
torch.autograd.set_multithreading_enabled(False)
for line in sys.stdin:
    print(f"step_ms={statistics.median(step() for _ in range(int(line)))}", flush=True)
    # The first turn warms up, and all processes take it at once. After it they share one core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
