"""Memory that is exported for another process, as NCCL's buffers are, does not hide a race on a tensor."""

# RULE: stream-race
import sys

import torch
from cuda.bindings import driver

FIXED = "--fixed" in sys.argv
x = torch.ones(1 << 20, device="cuda")
DESCRIPTOR = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
properties = driver.CUmemAllocationProp()
properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
properties.requestedHandleTypes = DESCRIPTOR
_, memory = driver.cuMemCreate(2 << 20, properties, 0)
assert driver.cuMemExportToShareableHandle(memory, DESCRIPTOR, 0)[0] == 0
side = torch.cuda.Stream()
torch.cuda.synchronize()
scores = x.softmax(0)
if FIXED:
    side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    total = scores.cumsum(0)  # BUG
torch.cuda.synchronize()
