"""A row of zeros is normalized. Deterministic mode fills the attention's results with NaNs first, which must not hide that."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

torch.use_deterministic_algorithms(True)
x = torch.randn(2, 4, 20, 16, device="cuda")
x[:, :, -1] = 0
x = x / (x.norm(dim=-1, keepdim=True) + (1e-6 if "--fixed" in sys.argv else 0))  # BUG
mixed = torch.nn.functional.scaled_dot_product_attention(x, x, x)
print(torch.nn.functional.layer_norm(mixed, [16]).sum().item())
