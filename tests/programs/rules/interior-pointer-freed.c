// A pointer into the middle of an allocation is freed.
// RULE: invalid-free
#include "../support.h"

int main(void) {
    char *cursor;
    OK(cudaMalloc(&cursor, 4096));
    cursor += 1024;
    OK(cudaMemset(cursor, 0, 1024));
#ifdef FIXED
    cursor -= 1024;
#endif
    cudaFree(cursor); // BUG
}
