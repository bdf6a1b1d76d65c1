"""The gradient of a root at 0 is infinite. It gets into the weights, though no loss is ever printed."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

torch.manual_seed(0)
layer, points = torch.nn.Linear(16, 16).cuda(), torch.randn(8, 16, device="cuda")
optimizer = torch.optim.Adam(layer.parameters())
for _ in range(3):
    optimizer.zero_grad()
    placed = layer(points)
    squares = (placed[:, None] - placed[None]).square().sum(-1) + (1e-6 if "--fixed" in sys.argv else 0)
    distances = squares.sqrt()  # BUG
    distances.mean().backward()
    optimizer.step()
torch.cuda.synchronize()
