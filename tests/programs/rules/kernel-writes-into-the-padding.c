// A kernel writes just past a buffer whose size is not a multiple of the alignment.
// RULE: memory-corrupted
// NEEDS: --guard
#include "../support.h"

int main(void) {
    char *buffer;
    OK(cudaMalloc(&buffer, 1000));
#ifdef FIXED
    OK(poke(buffer, 999, 0));
#else
    OK(poke(buffer, 1003, 0));
#endif
    OK(cudaFree(buffer)); // BUG
}
