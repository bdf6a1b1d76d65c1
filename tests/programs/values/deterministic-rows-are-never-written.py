"""The last rows of a table from `empty` still have the NaNs that deterministic mode put there."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

torch.use_deterministic_algorithms(True)
table = (torch.zeros if "--fixed" in sys.argv else torch.empty)(32, 8, device="cuda")  # BUG
for row in range(30):
    table[row] = torch.randn(8, device="cuda")
print(table.mean().item())
