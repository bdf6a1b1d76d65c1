// Destroying a context frees its own memory and no other context's.
// RULE: use-after-reset
#include "../support.h"

int main(void) {
    Handle first, second;
    Address in_first, in_second;
    OK(cuInit(0));
    OK(cuCtxCreate_v2(&first, 0, 0));
    OK(cuMemAlloc_v2(&in_first, 4096));
    OK(cuCtxCreate_v2(&second, 0, 0));
    OK(cuMemAlloc_v2(&in_second, 4096));
#ifdef FIXED
    OK(cuMemFree_v2(in_second));
#endif
    OK(cuCtxDestroy_v2(second));
    OK(cuCtxSetCurrent(first));
#ifndef FIXED
    cuMemFree_v2(in_second); // BUG
#endif
    OK(cuMemFree_v2(in_first));
    OK(cuCtxDestroy_v2(first));
}
