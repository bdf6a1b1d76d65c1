"""Only the front of a tensor is filled, in a pool that maps its own memory."""

# RULE: uninitialized-read
# NEEDS: --kernels
import os
import sys

import torch

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
FIXED = "--fixed" in sys.argv
values = torch.empty(1000, device="cuda")
values[: 1000 if FIXED else 900] = 1
total = values.sum()  # BUG
print(total.item())
