// A mapping keeps its memory alive after the handle is released, until it is unmapped.
// RULE: use-after-free
#include "../support.h"

int main(void) {
    Address range, handle;
    enter_primary_context();
    OK(cuMemAddressReserve(&range, 4 * MIB, 0, 0, 0));
    for (int half = 0; half < 2; half++) {
        OK(cuMemCreate(&handle, 2 * MIB, &ON_DEVICE, 0));
        OK(cuMemMap(range + half * 2 * MIB, 2 * MIB, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    OK(cuMemSetAccess(range, 4 * MIB, &READ_WRITE, 1));
    OK(cuMemsetD8_v2(range, 0, 4 * MIB));
    OK(cuCtxSynchronize());
    OK(cuMemUnmap(range, 4 * MIB));
#ifndef FIXED
    cuMemsetD8_v2(range + 3 * MIB, 0, 100); // BUG
#endif
    OK(cuMemAddressFree(range, 4 * MIB));
}
