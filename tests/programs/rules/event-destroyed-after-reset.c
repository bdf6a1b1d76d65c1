// Two timing events are destroyed after cudaDeviceReset has destroyed their context.
// RULE: use-after-reset
#include "../support.h"

int main(void) {
    Handle begin, end;
    cudaEventCreate(&begin);
    cudaEventCreate(&end);
    char *buffer;
    cudaMalloc(&buffer, MIB);
    cudaEventRecord(begin, 0);
    cudaMemsetAsync(buffer, 0, MIB, 0);
    cudaEventRecord(end, 0);
    cudaEventSynchronize(end);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, begin, end);
    cudaFree(buffer);
#ifdef FIXED
    cudaEventDestroy(begin);
    cudaEventDestroy(end);
    cudaDeviceReset();
#else
    cudaDeviceReset();
    cudaEventDestroy(begin); // BUG
    cudaEventDestroy(end);
#endif
}
