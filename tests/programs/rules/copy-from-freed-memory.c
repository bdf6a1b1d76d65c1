// A freed buffer is read back. Its neighbour keeps the block mapped. A copy of nothing is harmless.
// RULE: use-after-free
#include "../support.h"

int main(void) {
    char *neighbour, *buffer, host[100];
    OK(cudaMalloc(&neighbour, 4096));
    OK(cudaMalloc(&buffer, 4096));
    OK(cudaMemset(buffer, 0, 4096));
    OK(cudaFree(buffer));
#ifdef FIXED
    size_t size = 0;
#else
    size_t size = sizeof host;
#endif
    cudaMemcpy(host, buffer + 256, size, DEVICE_TO_HOST); // BUG
    OK(cudaFree(neighbour));
}
