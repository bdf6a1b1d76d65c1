// Memory is freed twice. Freeing the same address twice is fine when it was allocated in between.
// RULE: double-free
#include "../support.h"

int main(void) {
    char *buffer;
    OK(cudaMalloc(&buffer, 4096));
    OK(cudaFree(buffer));
#ifdef FIXED
    OK(cudaMalloc(&buffer, 4096));
#endif
    cudaFree(buffer); // BUG
}
