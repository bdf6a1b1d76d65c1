"""Runs PyTorch's own samples of each operator, forward and backward, and prints a checksum of its results.

Usage: opinfo.py PART PARTS. All of it is meant to be correct, and needs a real GPU.
"""

import hashlib
import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

SAMPLES = 4


def tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def run(op, dtype):
    checksum = hashlib.sha256()
    has_gradient = op.supports_autograd and dtype.is_floating_point and dtype in op.supported_backward_dtypes("cuda")
    for sample in itertools.islice(op.sample_inputs("cuda", dtype, requires_grad=has_gradient), SAMPLES):
        results = tensors(op(sample.input, *sample.args, **sample.kwargs))
        dense = [result for result in results if result.layout == torch.strided]
        losses = [result.abs().sum() for result in dense if result.requires_grad]
        if losses:
            sum(losses).backward()
        if "empty" not in op.name:
            checksum.update(str([result.tolist() for result in dense]).encode())
    return checksum.hexdigest()[:8]


warnings.simplefilter("ignore")
for op in op_db[int(sys.argv[1]) :: int(sys.argv[2])]:
    dtypes = sorted(op.supported_dtypes("cuda"), key=lambda dtype: (dtype != torch.float32, str(dtype)))
    torch.manual_seed(0)
    try:
        outcome = run(op, dtypes[0]) if dtypes else "unsupported"
    except (IndexError, RuntimeError) as error:
        outcome = f"raised {type(error).__name__}"
    print(op.full_name, outcome, flush=True)
