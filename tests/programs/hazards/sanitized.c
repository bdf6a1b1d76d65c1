// A correct program, for builds with a sanitizer. Its runtime looks up functions while the C library cannot be called yet.
#include "../support.h"

int main(void) {
    Address memory;
    enter_primary_context();
    OK(cuMemAlloc_v2(&memory, 64));
    return cuMemFree_v2(memory);
}
