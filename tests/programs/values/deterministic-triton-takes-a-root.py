"""A Triton kernel takes the roots of negative numbers, in a result that deterministic mode has filled with NaNs."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def root(source, target, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(target + at, tl.sqrt(tl.load(source + at)))


torch.use_deterministic_algorithms(True)
x = torch.linspace(0 if "--fixed" in sys.argv else -1, 3, 256, device="cuda")
y = torch.empty_like(x)
root[(1,)](x, y, 256)  # BUG
print(y.sum().item())
