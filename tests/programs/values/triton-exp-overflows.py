"""A Triton kernel takes exp without subtracting the greatest score. The division after it makes NaNs of the infinities."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def exponentials(scores, results, shift, count: tl.constexpr):
    at = tl.arange(0, count)
    tl.store(results + at, tl.exp(tl.load(scores + at) - shift))


scores = torch.linspace(0, 120, 256, device="cuda")
weights = torch.empty_like(scores)
exponentials[(1,)](scores, weights, 120.0 if "--fixed" in sys.argv else 0.0, 256)  # BUG
print((weights / weights.sum()).max().item())
