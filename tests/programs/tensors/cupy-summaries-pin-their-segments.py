"""Each small summary lands in the segment of a dropped array, so that no segment can be given back."""

# RULE: out-of-memory
import sys

import cupy

FIXED, MIB = "--fixed" in sys.argv, 1 << 20
cupy.get_default_memory_pool().set_limit(size=100 * MIB)
kept = cupy.empty(4 * MIB, "B") if FIXED else None
images = [cupy.empty(20 * MIB, "B") for _ in range(4)]
del images
images, summaries = [], []
for step in range(4):
    images.append(cupy.empty(19 * MIB, "B"))
    summaries.append(kept[step * MIB :][:MIB] if FIXED else cupy.empty(MIB, "B"))  # BUG
del images
print(cupy.empty(40 * MIB, "B").size)
