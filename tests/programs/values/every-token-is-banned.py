"""A mask bans every token of one row. Softmax makes NaNs of that, and sampling then fails an assertion."""

# RULE: non-finite
# NEEDS: --values
import sys

import torch

logits = torch.randn(4, 100, device="cuda")
banned = torch.arange(100, device="cuda") >= torch.tensor([[9], [5], [1 if "--fixed" in sys.argv else 0], [7]]).cuda()
masked = logits.masked_fill(banned, float("-inf"))
chances = masked.softmax(-1)  # BUG
print(torch.multinomial(chances, 1).tolist())
