"""Loss scaling overflows on purpose. The norms of those gradients are logged, and a half-used buffer has old NaNs in it."""

# NEEDS: --values
import torch

torch.manual_seed(0)
model, x = torch.nn.Linear(64, 64).cuda(), torch.randn(32, 64, device="cuda")
optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler(init_scale=2.0**30)
torch.full((16,), float("nan"), device="cuda")
losses = torch.empty(16, device="cuda")
for step in range(8):
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        loss = model(x).square().mean()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    print(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
    scaler.step(optimizer)
    scaler.update()
    losses[step] = loss.detach()
print(losses.cpu()[:8])
