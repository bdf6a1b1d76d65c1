// A cuMemCreate handle takes one release for its creation and one for each retain.
// RULE: double-free
#include "../support.h"

int main(void) {
    Address range, handle;
    enter_primary_context();
    OK(cuMemAddressReserve(&range, 2 * MIB, 0, 0, 0));
    OK(cuMemCreate(&handle, 2 * MIB, &ON_DEVICE, 0));
    OK(cuMemMap(range, 2 * MIB, 0, handle, 0));
    OK(cuMemRelease(handle));
#ifdef FIXED
    OK(cuMemRetainAllocationHandle(&handle, (void *)range));
#endif
    OK(cuMemUnmap(range, 2 * MIB));
    cuMemRelease(handle); // BUG
    OK(cuMemAddressFree(range, 2 * MIB));
}
