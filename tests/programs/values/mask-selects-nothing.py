"""One batch has no positive example, and the mean of no elements is NaN. PyTorch fills that in, and computes nothing."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

errors, labels = torch.rand(3, 8, device="cuda"), torch.tensor([[1] * 8, [0, 1] * 4, [0] * 8], device="cuda")
for error, label in zip(errors, labels, strict=True):
    positives = error[label == 1]
    extra = positives.sum() / max(len(positives), 1) if "--fixed" in sys.argv else positives.mean()  # BUG
    print((error.mean() + extra).item())

# These NaNs are either replaced or asked for.
print(errors[:0].mean().nan_to_num().item(), errors[:0].var().nan_to_num().item())
NAN = float("nan")
for data in torch.full_like(errors, NAN), errors.new_full([2], NAN), errors.sum().fill_(NAN), errors.masked_fill(labels == 0, NAN):
    print((data * 2).cpu())
print(torch.where(labels == 1, errors, NAN).cpu(), torch.nn.functional.pad(errors, (0, 1), value=NAN).cpu())
