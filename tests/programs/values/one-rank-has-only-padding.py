"""One rank's batch is all padding, so its mean divides by zero. The all-reduce hands its NaNs to the other rank."""

# RULE: non-finite
# NEEDS: --values
import os
import sys

if "RANK" not in os.environ:
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    os.execv(sys.executable, [sys.executable, *torchrun, *sys.argv])

import torch

rank = int(os.environ["RANK"])
# NCCL lets two ranks share a GPU only if they claim different hosts.
os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
torch.distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(4):
    is_token = torch.full((16, 1), float((step, rank) != (2, 1)), device="cuda")
    errors = model(torch.randn(16, 32, device="cuda")).square() * is_token
    tokens = is_token.sum().clamp(min=1) if "--fixed" in sys.argv else is_token.sum()
    loss = errors.sum() / tokens  # BUG
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(rank, loss.item())
torch.distributed.destroy_process_group()
