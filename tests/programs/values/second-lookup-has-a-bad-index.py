"""Two tables are read by the same kernel, and only the second lookup has an index that is too great."""

# RULE: kernel-fault
# NEEDS: --values
import sys

import torch

words, kinds = torch.nn.Embedding(1000, 64).cuda(), torch.nn.Embedding(2, 64).cuda()
tokens = torch.arange(900, 964, device="cuda")
segments = tokens % (2 if "--fixed" in sys.argv else 3)
hidden = words(tokens)
hidden = hidden + kinds(segments)  # BUG
print(hidden.sum().item())
