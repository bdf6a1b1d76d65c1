"""Trains a twelve-layer transformer. With --planted, its seventh layer has about a tenth more arithmetic."""

import sys

import torch

WIDTH = 1024
torch.manual_seed(0)
inner = [4 * WIDTH + (640 if at == 6 and "--planted" in sys.argv else 0) for at in range(12)]
model = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(WIDTH, 16, size, batch_first=True) for size in inner))
model = model.to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.randn(16, 512, WIDTH, device="cuda", dtype=torch.bfloat16)
for _ in range(30):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
torch.cuda.synchronize()
