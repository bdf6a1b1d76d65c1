"""Each program adds its row to the same sums, with a load and a store."""

# RULE: kernel-race
# NEEDS: --races
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def sum_rows(rows, sums, WIDTH: tl.constexpr, ATOMIC: tl.constexpr):
    across = tl.arange(0, WIDTH)
    row = tl.load(rows + tl.program_id(0) * WIDTH + across)
    if ATOMIC:
        tl.atomic_add(sums + across, row)
    else:
        tl.store(sums + across, tl.load(sums + across) + row)


FIXED = "--fixed" in sys.argv
rows, sums = torch.ones(8, 256, device="cuda"), torch.zeros(256, device="cuda")
sum_rows[(8,)](rows, sums, WIDTH=256, ATOMIC=FIXED)  # BUG
print(sums.sum().item())
