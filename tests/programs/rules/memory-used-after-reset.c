// A reset frees cudaMalloc's memory, and spares stream-ordered memory.
// RULE: use-after-reset
#include "../support.h"

int main(void) {
    char *buffer;
#ifdef FIXED
    OK(cudaMallocAsync(&buffer, 4096, 0));
#else
    OK(cudaMalloc(&buffer, 4096));
#endif
    OK(cudaDeviceSynchronize());
    OK(cudaDeviceReset());
    cudaFree(buffer); // BUG
}
