"""A pipelined product, a softmax and an update whose block is smaller than its warps. PyTorch's own store to a repeated index is a note."""

# NEEDS: --races
import torch
import triton
import triton.language as tl


@triton.jit
def product(left, right, result, depth, TILE: tl.constexpr):
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, depth, TILE):
        total += tl.dot(tl.load(left + down * depth + start + across), tl.load(right + (start + down) * TILE + across))
    tl.store(result + down * TILE + across, total.to(result.dtype.element_ty))


@triton.jit
def softmax_in_place(rows, WIDTH: tl.constexpr):
    row = rows + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    scores = tl.load(row)
    weights = tl.exp(scores - tl.max(scores))
    tl.store(row, weights / tl.sum(weights))


@triton.jit
def double(values, BLOCK: tl.constexpr):
    at = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))


for dtype, tile in [(torch.float16, 64), (torch.float16, 32), (torch.float32, 32)]:
    left, right, result = (torch.randn(size, device="cuda", dtype=dtype) for size in [tile * 512, tile * 512, tile * tile])
    product[(1,)](left, right, result, 512, TILE=tile)
scores = torch.randn(16, 1024, device="cuda")
softmax_in_place[(16,)](scores, WIDTH=1024)
double[(4,)](scores, BLOCK=32)
scores[0, torch.zeros(64, dtype=torch.long, device="cuda")] = torch.arange(64.0, device="cuda")
print(scores.isfinite().all().item())
