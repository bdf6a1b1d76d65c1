"""A padded batch comes from `empty`. Its padding is multiplied by 0, which does not hide the NaNs that were left there."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

torch.full((4, 32, 8), float("nan"), device="cuda")
batch = (torch.zeros if "--fixed" in sys.argv else torch.empty)(4, 32, 8, device="cuda")  # BUG
batch[:, :20] = torch.ones(8, device="cuda")
is_token = torch.arange(32, device="cuda") < 20
print((batch * is_token[:, None]).sum().item())
