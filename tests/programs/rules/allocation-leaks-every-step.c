// Every step allocates a buffer and never frees it.
// RULE: leak
#include "../support.h"

static void step(void) {
    char *scratch;
    cudaMalloc(&scratch, 1000); // BUG
#ifdef FIXED
    OK(cudaFree(scratch));
#endif
}

int main(void) {
    for (int count = 0; count < 50; count++) step();
}
