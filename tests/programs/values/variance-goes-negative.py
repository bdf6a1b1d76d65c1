"""A variance is taken as a difference of means. Rounding makes it negative, and its root is NaN."""

# RULE: non-finite
# NEEDS: --values
import sys

import cupy

readings = 3000 + cupy.sin(cupy.arange(64 * 100, dtype=cupy.float32)).reshape(64, 100) / 1000
readings = cupy.where(readings < 0, cupy.nan, readings)
variance = (readings * readings).mean(1) - readings.mean(1) ** 2
if "--fixed" in sys.argv:
    variance = readings.var(1)
deviation = cupy.sqrt(variance)  # BUG
print(float((2 * deviation).sum()))
