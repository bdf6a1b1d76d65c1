"""Correct matrix products through tensor maps, made on the host and on the device, whose edges cut through tiles."""

# NEEDS: --kernels
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def product(left, right, result, inner, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for at in range(0, inner, TILE):
        total = tl.dot(left.load([row, at]), right.load([at, column]), total)
    result.store([row, column], total.to(tl.float16))


@triton.jit
def product_of_pointers(left, right, result, size, TILE: tl.constexpr):
    left = tl.make_tensor_descriptor(left, [size, size], [size, 1], [TILE, TILE])
    right = tl.make_tensor_descriptor(right, [size, size], [size, 1], [TILE, TILE])
    result = tl.make_tensor_descriptor(result, [size, size], [size, 1], [TILE, TILE])
    product(left, right, result, size, TILE)


triton.set_allocator(lambda size, _alignment, _stream: torch.empty(size, dtype=torch.int8, device="cuda"))
left, right = torch.randn(2, 200, 200, dtype=torch.float16, device="cuda")
first, second = torch.empty_like(left), torch.empty_like(left)
product[(4, 4)](*(TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (left, right, first)), 200, 64)
product_of_pointers[(4, 4)](left, right, second, 200, 64)
for result in first, second:
    torch.testing.assert_close(result, left @ right, atol=0.1, rtol=0.01)
