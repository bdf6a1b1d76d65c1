"""A row's length is rounded up to a power of two, so the last row's load leaves the tensor."""

# RULE: out-of-bounds
# NEEDS: --kernels
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def row_sums(rows, sums, limit, length, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(sums + row, tl.sum(tl.load(rows + row * length + columns, columns < limit, other=0)))


FIXED = "--fixed" in sys.argv
rows, sums = torch.ones(7, 100, device="cuda"), torch.empty(7, device="cuda")
row_sums[(7,)](rows, sums, 100 if FIXED else 128, 100, BLOCK=128)  # BUG
print(sums.tolist())
