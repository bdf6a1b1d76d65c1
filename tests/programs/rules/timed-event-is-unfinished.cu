// Elapsed time is asked once of an unfinished event, where asking until it is ready would be polling.
// RULE: event-timing
#include "../cuda_support.cuh"
#include <unistd.h>

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

int main() {
    cudaEvent_t start, stop;
    float milliseconds;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&stop));
    OK(cudaEventRecord(start));
    spin<<<1, 1>>>(400'000'000);
    OK(cudaEventRecord(stop));
#ifdef FIXED
    cudaError_t status;
    while ((status = cudaEventElapsedTime(&milliseconds, start, stop)) == cudaErrorNotReady) usleep(50'000);
    OK(status);
#else
    cudaEventElapsedTime(&milliseconds, start, stop); // BUG
#endif
    OK(cudaDeviceSynchronize());
    OK(cudaEventDestroy(start));
    OK(cudaEventDestroy(stop));
}
