"""A kernel makes its own tensor map, from the count of rows that its grid covers instead of the tensor's."""

# RULE: out-of-bounds
# NEEDS: --kernels
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def clear(matrix, rows, TILE: tl.constexpr):
    tiles = tl.make_tensor_descriptor(matrix, [rows, TILE], [TILE, 1], [TILE, TILE])
    tiles.store([tl.program_id(0) * TILE, 0], tl.zeros((TILE, TILE), tl.float32))


triton.set_allocator(lambda size, _alignment, _stream: torch.empty(size, dtype=torch.int8, device="cuda"))
matrix = torch.empty(100, 32, device="cuda")
clear[(4,)](matrix, 100 if "--fixed" in sys.argv else 128, 32)  # BUG
print(matrix.sum().item())
