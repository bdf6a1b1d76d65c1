// Holds many allocations through a long run, and leaks the youngest of them. It is for instant-driver.c.
// Usage: late-leak ALLOCATIONS
#include "../support.h"

int main(int count, char **arguments) {
    long allocations = atol(arguments[count - 1]);
    Address *held = calloc(allocations, sizeof *held), leaked, brief;
    enter_primary_context();
    // The sizes vary, so that the trace does not compress to nothing.
    for (long at = 0; at < allocations; at++) OK(cuMemAlloc_v2(&held[at], 1 + rand() % (1 << 24)));
    OK(cuMemAlloc_v2(&leaked, 12345));
    for (long at = 0; at < 36000; at++) {
        OK(cuMemAlloc_v2(&brief, 1 + rand() % (1 << 24)));
        OK(cuMemFree_v2(brief));
    }
    for (long at = 0; at < allocations; at++) OK(cuMemFree_v2(held[at]));
    free(held);
}
