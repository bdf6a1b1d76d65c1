"""A pipelined loop, whose loads are asynchronous copies, runs once too often."""

# RULE: out-of-bounds
# NEEDS: --kernels
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def product(left, right, result, depth, TILE: tl.constexpr):
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, depth, TILE):
        total += tl.dot(tl.load(left + down * TILE + across), tl.load(right + (start + down) * TILE + across))
    tl.store(result + down * TILE + across, total)


FIXED = "--fixed" in sys.argv
left, right = torch.ones(32, 32, device="cuda").half(), torch.ones(256, 32, device="cuda").half()
result = torch.empty(32, 32, device="cuda")
compiled = product[(1,)](left, right, result, 256 if FIXED else 257, TILE=32, num_stages=3)  # BUG
assert "cp.async" in compiled.asm["ptx"]
print(result.sum().item())
