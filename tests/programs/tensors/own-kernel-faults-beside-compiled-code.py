"""Of two Triton kernels, the compiler wrote one and the user the other."""

# RULE: kernel-fault
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def spread(out, stride):
    tl.store(out + tl.arange(0, 32).to(tl.int64) * tl.load(stride), 1.0)


FIXED = "--fixed" in sys.argv
activate = torch.compile(lambda x: (x * 2).sin())
for stride in 1, 2 if FIXED else 1 << 36:
    values = activate(torch.ones(64, device="cuda"))
    spread[(1,)](values, torch.full((1,), stride, device="cuda"))  # BUG
    print(values.sum().item())
