"""Attention masks the scores of the unwritten keys, which is right, but sums over the unwritten values with weights of 0."""

# RULE: uninitialized-read
# NEEDS: --kernels
import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def attend(queries, keys, values, result, length, N: tl.constexpr, DISCARDS: tl.constexpr):
    query, total, weight = queries.load([0, 0]), tl.zeros((N, N), tl.float32), tl.zeros((N,), tl.float32)
    for start in range(0, length, N):
        is_used = start + tl.arange(0, N) < length
        weights = tl.exp(tl.where(is_used[None, :], tl.dot(query, keys.load([start, 0]).T) / N, float("-inf")))
        tile = values.load([start, 0])
        if DISCARDS:
            tile = tl.where(is_used[:, None], tile, 0.0)
        total, weight = tl.dot(weights.to(tl.bfloat16), tile, total), weight + tl.sum(weights, 1)
    result.store([0, 0], (total / weight[:, None]).to(tl.bfloat16))


queries = torch.randn(64, 64, dtype=torch.bfloat16, device="cuda")
keys, values, result = queries.new_empty(512, 64), queries.new_empty(512, 64), torch.empty_like(queries)
keys[:150].normal_()
values[:150].normal_()
maps = [TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (queries, keys, values, result)]
attend[(1,)](*maps, 150, 64, "--fixed" in sys.argv)  # BUG
print(result.float().sum().item())
