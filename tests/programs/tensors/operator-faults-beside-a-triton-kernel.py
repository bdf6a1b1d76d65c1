"""An operator reads a tensor that was wrapped around a wild address. The Triton kernel before it is innocent."""

# RULE: kernel-fault
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def clear(out):
    tl.store(out + tl.arange(0, 64), 0.0)


def wrap(address):
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cuda", 0), 256)
    return torch.empty(0, device="cuda").set_(storage, 0, (64,))


FIXED = "--fixed" in sys.argv
values = torch.empty(64, device="cuda")
for offset in 0, 0 if FIXED else 1 << 39:
    borrowed = wrap(values.data_ptr() - offset)
    clear[(1,)](values)
    doubled = borrowed * 2  # BUG
    print(doubled.sum().item())
