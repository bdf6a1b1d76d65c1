"""A sum is added up in a tensor from `empty`, which deterministic mode has filled with NaNs."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

torch.use_deterministic_algorithms(True)
total = (torch.zeros if "--fixed" in sys.argv else torch.empty)(64, device="cuda")  # BUG
for _ in range(3):
    total += torch.rand(64, device="cuda")
print(total.cpu()[0])
