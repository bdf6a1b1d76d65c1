"""A tile's unwritten rows get a weight of 0, which does not remove the NaNs there. The result leaves in a tile too."""

# RULE: uninitialized-read
# NEEDS: --kernels
import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def weigh(cache, result, length, N: tl.constexpr, DISCARDS: tl.constexpr):
    is_used = tl.arange(0, N)[:, None] < length
    rows = cache.load([0, 0])
    result.store([0, 0], tl.where(is_used, rows, 0.0) if DISCARDS else rows * is_used.to(rows.dtype))


result = torch.empty(64, 64, device="cuda")
# A dropped tensor is held back from reuse for a while, so many are needed to leave NaNs wherever the cache is put.
for _ in range(300):
    torch.full((64, 64), float("nan"), device="cuda")
cache = torch.empty(64, 64, device="cuda")
cache[:40] = 1
maps = [TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (cache, result)]
weigh[(1,)](*maps, 40, 64, "--fixed" in sys.argv)  # BUG
print(result.sum().item())
