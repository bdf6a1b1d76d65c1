"""Correct uses of tensors that deterministic mode fills with NaNs, and of NaNs that are data."""

# NEEDS: --values
import torch
from torch.nn import functional

torch.use_deterministic_algorithms(True)
NAN = float("nan")


def random(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


def nans_as_data():
    gaps = torch.full((8,), NAN, device="cuda")
    gaps[:4] = random(4)
    joined = torch.empty(8, device="cuda")
    joined[:4], joined[4:] = random(4), NAN
    uploaded = torch.tensor([1, NAN, 3]).cuda()
    for data in gaps, joined, uploaded, uploaded.half(), functional.pad(random(4), (0, 4), value=NAN):
        print((data * 2).cpu())


def buffer_is_downloaded_whole():
    buffer = torch.empty(100, device="cuda")
    torch.exp(random(60), out=buffer[:60])
    print(buffer.cpu()[:60].sum())


def batch_has_unused_rows():
    batch = torch.empty(8, 16, device="cuda")
    batch[:5] = random(5, 16)
    logits = batch @ random(16, 32)
    print(logits[:5].argmax(-1).tolist(), logits[:5].sum().item())


def cache_grows():
    cache = torch.empty(16, 8, device="cuda")
    for used in range(1, 9):
        torch.tanh(random(8), out=cache[used - 1])
        cache[:used] *= 0.9
        print((cache[:used] @ random(8)).sum().item())


def attention_pads_its_statistics():
    x = random(2, 4, 20, 16, requires_grad=True)
    functional.scaled_dot_product_attention(x, x, x).sum().backward()
    print(x.grad.sum().item())


def graph_allocates():
    x, graph = random(4, 16), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        padded = torch.empty(8, 16, device="cuda")
        padded[:4] = functional.layer_norm(x, [16])
        total = (padded * 2)[:4].sum()
    for _ in range(3):
        graph.replay()
        print(total.item())


nans_as_data()
buffer_is_downloaded_whole()
batch_has_unused_rows()
cache_grows()
attention_pads_its_statistics()
graph_allocates()
