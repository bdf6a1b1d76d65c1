"""Each small summary lands in the segment of a dropped activation, so that no segment can be given back."""

# RULE: out-of-memory
import os
import sys

if "--fixed" in sys.argv:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

MIB = 1 << 20
torch.cuda.set_per_process_memory_fraction(400 * MIB / torch.cuda.get_device_properties(0).total_memory)
weights = torch.empty(60 * MIB, dtype=torch.uint8, device="cuda")
activations = [weights.new_empty(80 * MIB) for _ in range(4)]
del activations
activations, summaries = [], []
for _ in range(4):
    activations.append(weights.new_empty(76 * MIB))
    summaries.append(weights.new_empty(4 * MIB))  # BUG
del activations
print(weights.new_empty(120 * MIB).numel())
