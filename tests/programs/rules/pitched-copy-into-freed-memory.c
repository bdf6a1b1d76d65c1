// A 2D copy's target was freed. A stale pointer in a member that the copy ignores is harmless.
// RULE: use-after-free
#include "../support.h"

int main(void) {
    Address stale, target;
    size_t pitch;
    static char host[100 * 8];
    enter_primary_context();
    OK(cuMemAllocPitch_v2(&target, &pitch, 100, 8, 4));
    OK(cuMemAllocPitch_v2(&stale, &pitch, 100, 8, 4));
    OK(cuMemFree_v2(stale));
    Copy2D copy = {{.type = HOST_MEMORY, .host = host, .device = stale, .pitch = 100}, {.type = DEVICE_MEMORY, .device = target, .pitch = pitch}, 100, 8};
#ifndef FIXED
    copy.to.device = stale;
#endif
    cuMemcpy2D_v2(&copy); // BUG
    OK(cuMemFree_v2(target));
}
