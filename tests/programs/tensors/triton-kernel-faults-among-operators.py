"""A Triton kernel that has run well before follows a bad row number, between operators that are all new."""

# RULE: kernel-fault
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def gather_rows(table, rows, out, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(rows + tl.program_id(0))
    tl.store(out + tl.program_id(0) * WIDTH + columns, tl.load(table + row * WIDTH + columns))


FIXED = "--fixed" in sys.argv
table, out = torch.ones(16, 64, device="cuda"), torch.empty(4, 64, device="cuda")
for step, row in enumerate([3, 5 if FIXED else 1 << 36]):
    rows = torch.full((4,), row, device="cuda")
    if step:
        table = torch.nn.functional.layer_norm(table.t().cumsum(1).t().contiguous(), (64,))
        torch._foreach_mul_([table, out], 2)
    gather_rows[(4,)](table, rows, out, 64)  # BUG
    print(out.relu().sum().item())
