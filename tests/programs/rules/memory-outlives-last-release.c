// The last release of the primary context frees its memory. An earlier release does not.
// RULE: use-after-reset
#include "../support.h"

int main(void) {
    Address buffer;
    enter_primary_context();
#ifdef FIXED
    enter_primary_context();
#endif
    OK(cuMemAlloc_v2(&buffer, 4096));
    OK(cuDevicePrimaryCtxRelease_v2(0));
    enter_primary_context();
    cuMemsetD8_v2(buffer, 0, 4096); // BUG
#ifdef FIXED
    OK(cuMemFree_v2(buffer));
#endif
}
