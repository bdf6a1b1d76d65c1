"""200 small PyTorch and Triton tests, for `pytest --cutrace` on a real GPU.

Each test that begins with `test_planted` has one mistake, and is named after its rule. All pass untraced.
"""

import ctypes

import pytest
import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

SIZES = [1, 37, 256, 1000, 4097]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def weights():
    return torch.randn(64, 64, device="cuda")


@pytest.fixture
def side():
    stream = torch.cuda.Stream()
    yield stream
    stream.synchronize()


@triton.jit(do_not_specialize=["count"])
def add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit(do_not_specialize=["width"])
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), columns < width)


@triton.jit
def gather_rows(table, rows, out, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(rows + tl.program_id(0))
    tl.store(out + tl.program_id(0) * WIDTH + columns, tl.load(table + row * WIDTH + columns))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["abs", "cos", "erf", "exp", "floor", "neg", "relu", "sigmoid", "sign", "tanh"])
def test_elementwise(name, size):
    x = torch.randn(size)
    assert_close(getattr(torch, name)(x.cuda()).cpu(), getattr(torch, name)(x))


def test_planted_stream_race(weights, side):
    square = weights @ weights
    with torch.cuda.stream(side):
        doubled = square * 2  # BUG
    assert doubled.shape == weights.shape


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["amax", "argmin", "cumsum", "logsumexp", "mean", "softmax", "sum"])
def test_reduction(name, size):
    x = torch.randn(8, size, dtype=torch.double)
    assert_close(getattr(torch, name)(x.cuda(), 1).cpu(), getattr(torch, name)(x, 1))


def test_planted_use_after_free():
    x, scale = torch.ones(1024, device="cuda"), torch.full((1024,), 2.0, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x * scale
    scale = torch.full((1024,), 2.0).cuda()
    graph.replay()  # BUG
    assert y[0].item() == 2


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.int32])
def test_triton_add(dtype, size):
    x, y = (torch.randint(50, (size,), device="cuda").to(dtype) for _ in range(2))
    out = torch.empty_like(x)
    add[(triton.cdiv(size, 256),)](x, y, out, size, 256)
    assert_close(out, x + y)


@pytest.mark.parametrize("rows", [1, 5, 64, 300])
@pytest.mark.parametrize("width", [1, 7, 100, 500, 1024])
def test_triton_softmax(width, rows):
    x = torch.randn(rows, width, device="cuda")
    out = torch.empty_like(x)
    softmax[(rows,)](x, out, width, 1024)
    assert_close(out, x.softmax(1))


def upload_on_a_side_stream(weights, side, records_stream):
    host, main = torch.ones(64, 64).pin_memory(), torch.cuda.current_stream()
    for _ in range(4):
        with torch.cuda.stream(side):
            batch = host.to("cuda", non_blocking=True)
        main.wait_stream(side)
        if records_stream:
            batch.record_stream(main)
        result = batch @ weights
        del batch  # BUG
    assert_close(result[0], weights.sum(0), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("records_stream", [True] * 5)
def test_prefetch(weights, side, records_stream):
    upload_on_a_side_stream(weights, side, records_stream)


def test_planted_unordered_free(weights, side):
    upload_on_a_side_stream(weights, side, False)


@pytest.mark.parametrize("batch", [1, 2, 7, 16, 33])
@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
@pytest.mark.parametrize("layer", ["linear", "convolution", "attention"])
def test_training(layer, optimizer, batch):
    model = {
        "linear": lambda: nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 32)),
        "convolution": lambda: nn.Sequential(nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8), nn.ReLU()),
        "attention": lambda: nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True),
    }[layer]().cuda()
    x, optimizer, losses = torch.randn(batch, 8, 32, device="cuda"), optimizer(model.parameters(), lr=1e-3), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = functional.mse_loss(model(x), x.flip(2))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]


def test_planted_out_of_bounds():
    x, host = torch.ones(1000, device="cuda"), torch.empty(1001)
    copy = ctypes.CDLL("libcuda.so.1").cuMemcpyDtoH_v2
    copy(ctypes.c_void_p(host.data_ptr()), ctypes.c_uint64(x.data_ptr()), ctypes.c_size_t(host.nbytes))  # BUG
    assert host[:1000].sum() == 1000


@pytest.mark.parametrize("rows", range(1, 16))
def test_side_stream(weights, side, rows):
    product = torch.ones(rows, 64, device="cuda") @ weights
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        doubled = product * 2
    torch.cuda.current_stream().wait_stream(side)
    assert_close(doubled, product + product)


@pytest.mark.parametrize("size", SIZES)
def test_graph(size):
    x, graph = torch.zeros(size, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x * 2 + 1
    x.fill_(3)
    graph.replay()
    assert y.sum().item() == 7 * size


@pytest.mark.parametrize("count", range(1, 16))
def test_triton_gather(weights, count):
    rows, out = torch.randint(64, (count,), device="cuda"), torch.empty(count, 64, device="cuda")
    gather_rows[(count,)](weights, rows, out, 64)
    assert_close(out, weights[rows])


# It comes last, since it ruins the context. Nothing in it waits for the kernel.
def test_planted_kernel_fault(weights):
    rows, out = torch.full((4,), 1 << 36, device="cuda"), torch.empty(4, 64, device="cuda")
    gather_rows[(4,)](weights, rows, out, 64)  # BUG
    assert out.shape == (4, 64)
