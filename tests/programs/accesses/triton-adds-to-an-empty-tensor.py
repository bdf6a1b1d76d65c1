"""A histogram is counted into a tensor that nobody has cleared."""

# RULE: uninitialized-read
# NEEDS: --kernels
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def histogram(labels, counts, BLOCK: tl.constexpr):
    tl.atomic_add(counts + tl.load(labels + tl.arange(0, BLOCK)), 1)


FIXED = "--fixed" in sys.argv
labels = torch.arange(256, device="cuda") % 10
counts = (torch.zeros if FIXED else torch.empty)(10, dtype=torch.int32, device="cuda")
histogram[(1,)](labels, counts, BLOCK=256)  # BUG
print(counts.tolist())
