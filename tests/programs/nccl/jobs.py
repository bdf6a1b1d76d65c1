"""Jobs of two ranks on one real GPU. Usage: jobs.py NAME, or --list. All but `skips` and `stuck` are correct."""

import os
import socket
import subprocess
import sys
import time

import torch
import torch.distributed as dist


def train(model, steps=3):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss = model(torch.randn(4, 16, 64, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
        dist.all_reduce(loss.detach(), dist.ReduceOp.AVG)


def transformer():
    return torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 2).cuda()


def data_parallel():
    train(torch.nn.parallel.DistributedDataParallel(transformer(), bucket_cap_mb=0.05))


def sharded():
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    train(FullyShardedDataParallel(transformer(), auto_wrap_policy=ModuleWrapPolicy([torch.nn.TransformerEncoderLayer])))
    model = transformer()
    for module in [*model.layers, model]:
        fully_shard(module)
    train(model)


def every_operation():
    rank, own, both = dist.get_rank(), torch.ones(1024, device="cuda"), torch.ones(2048, device="cuda")
    dist.broadcast(own, 1)
    dist.reduce(own, 0)
    dist.all_gather_into_tensor(both, both[1024 * rank :][:1024])
    dist.reduce_scatter_tensor(own, both, async_op=True).wait()
    dist.all_to_all_single(torch.empty_like(both), both)
    dist.gather(own, list(both.chunk(2)) if rank == 0 else None)
    dist.all_gather_object([None, None], "x" * (rank + 1))
    pair = [dist.P2POp(dist.isend, own, 1 - rank), dist.P2POp(dist.irecv, both[:1024], 1 - rank)]
    for work in dist.batch_isend_irecv(pair):
        work.wait()
    alone, together = [dist.new_group([member]) for member in range(2)][rank], dist.new_group([0, 1])
    for _ in range(rank + 1):
        dist.all_reduce(own, group=alone)
    dist.all_reduce(own, group=together)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(own)
        own.mul_(0.5)
    graph.replay()
    dist.barrier()


def skips():
    values = torch.ones(8, device="cuda")
    dist.all_reduce(values)
    if dist.get_rank() == 0:
        dist.all_reduce(values, dist.ReduceOp.MAX)  # skips
    dist.all_reduce(values)
    time.sleep(3)
    os._exit(0)


def stuck():
    values = torch.ones(8, device="cuda")
    dist.all_reduce(values)
    values.add_(1).tolist()
    if dist.get_rank() == 1:
        time.sleep(600)
    dist.all_reduce(values)  # stuck
    values.tolist()


JOBS = {job.__name__: job for job in [data_parallel, sharded, every_operation, skips, stuck]}

if sys.argv[1] == "--list":
    print(*JOBS)
elif "RANK" in os.environ:
    dist.init_process_group("nccl", device_id=torch.device("cuda:0"))
    JOBS[sys.argv[1]]()
    torch.cuda.synchronize()
    dist.destroy_process_group()
else:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    job = dict(os.environ, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, WORLD_SIZE="2", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    # NCCL lets two ranks share a GPU only if they claim different hosts.
    ranks = [subprocess.Popen([sys.executable, *sys.argv], env=dict(job, RANK=rank, NCCL_HOSTID=f"host{rank}")) for rank in "01"]
    sys.exit(max(abs(rank.wait()) for rank in ranks))
