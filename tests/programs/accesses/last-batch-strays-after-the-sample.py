"""Only the last, shorter batch fills no whole block. By then the program has long been past its sample."""

# RULE: out-of-bounds
# NEEDS: --kernels --kernels-sample 3
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def fill(values, limit, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + at, 2.0, at < limit)


FIXED = "--fixed" in sys.argv
for length in [1024] * 400 + [400]:
    batch, blocks = torch.empty(length, device="cuda"), triton.cdiv(length, 256)
    fill[(blocks,)](batch, length if FIXED else blocks * 256, BLOCK=256)  # BUG
print(batch.sum().item(), torch.cuda.current_device())
