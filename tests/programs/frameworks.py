"""Correct programs, one for each way in which a framework reaches the driver. Usage: frameworks.py NAME | --list"""

import os
import sys
from collections.abc import Callable


def training() -> None:
    import torch

    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 1).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        loss = model(torch.randn(4, 32, 64, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
    assert loss.isfinite().item()


def data_loader() -> None:
    """Forked workers, a thread that pins memory, and cuDNN."""
    import torch

    layer = torch.nn.Conv2d(8, 8, 3).cuda().half()
    for batch in torch.utils.data.DataLoader(torch.ones(16, 8, 32, 32), batch_size=4, num_workers=2, pin_memory=True):
        layer(batch.cuda(non_blocking=True).half()).float().mean().backward()
        torch.cuda.empty_cache()
    assert layer.weight.grad.isfinite().all().item()


def compiled() -> None:
    """Triton kernels, replayed as a graph."""
    import torch

    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda(), mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(4):
            result = model(torch.ones(8, 64, device="cuda"))
    assert result.isfinite().all().item()


def streams(allocator: str = "") -> None:
    """Side streams that hand tensors to each other, a captured training step, and memory that comes and goes."""
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = allocator
    import torch

    main, upload, side = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()
    weights = torch.randn(256, 256, device="cuda")
    totals = torch.empty(4, pin_memory=True)
    for step in range(4):
        with torch.cuda.stream(upload):
            batch = torch.ones(512 << step, 256).pin_memory().cuda(non_blocking=True)
        main.wait_stream(upload)
        batch.record_stream(main)
        hidden = (batch @ weights).relu()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            totals[step].copy_(hidden.sum(), non_blocking=True)
        hidden.record_stream(side)
        del batch, hidden
        if step % 2:
            torch.cuda.empty_cache()
    side.synchronize()
    assert totals.isfinite().all()

    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), capturable=True)
    inputs = torch.randn(64, 256, device="cuda")

    def train() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    side.wait_stream(main)
    with torch.cuda.stream(side):
        first, *_ = [train() for _ in range(3)]
    main.wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        last = train()
    for _ in range(5):
        inputs.mul_(0.9)
        graph.replay()
        torch.empty(8 << 20, device="cuda").zero_()
        torch.cuda.empty_cache()
    assert last.item() < first.item()


def profiled() -> None:
    """A profiler of the program's own, and NVTX."""
    import torch

    values = torch.ones(1024, device="cuda")
    with torch.cuda.nvtx.range("warm up"):
        values.mul_(2)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(7):
            values.add_(1)
        torch.cuda.synchronize()
    assert [event.count for event in profile.key_averages() if event.device_time_total > 0] == [7]


def cupy() -> None:
    import cupy as cp

    matrix = cp.arange(1 << 12, dtype=cp.float32).reshape(64, 64)
    with cp.cuda.Stream():
        assert cp.isfinite((matrix @ matrix).sum() + cp.fft.fft2(matrix).real.sum())


def jax() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax.numpy as jnp
    from jax import jit

    step = jit(lambda x: jnp.tanh(x @ x).sum())
    assert [float(step(jnp.ones((64, 64)))) for _ in range(3)] == [4096] * 3


PROGRAMS: dict[str, Callable[[], None]] = {
    "training": training,
    "data-loader": data_loader,
    "compiled": compiled,
    "streams": streams,
    "streams-expandable": lambda: streams("expandable_segments:True"),
    "streams-malloc-async": lambda: streams("backend:cudaMallocAsync"),
    "profiled": profiled,
    "cupy": cupy,
    "jax": jax,
}

if __name__ == "__main__":
    if sys.argv[1] == "--list":
        print(*PROGRAMS)
    else:
        PROGRAMS[sys.argv[1]]()
