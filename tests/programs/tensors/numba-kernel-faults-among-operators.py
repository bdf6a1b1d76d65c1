"""A numba kernel writes far past a tensor, between PyTorch's operators."""

# RULE: kernel-fault
import sys

import numpy
import torch
from numba import cuda

# numba's compiler refers to this alias, which NumPy 2.5 has removed.
numpy.row_stack = numpy.vstack
cuda.config.CUDA_ARRAY_INTERFACE_SYNC = False


@cuda.jit
def spread(out, stride):
    out[cuda.grid(1) * stride] = 1


FIXED = "--fixed" in sys.argv
for stride in 1, 2 if FIXED else 1 << 36:
    values = torch.arange(512.0, device="cuda").softmax(0)
    spread[256, 1](values, stride)  # BUG
    print((values * 2).sum().item())
