// Elapsed time is asked of an event that was created without timing.
// RULE: event-timing
#include "../cuda_support.cuh"

int main() {
    cudaEvent_t start, stop;
    float milliseconds;
    OK(cudaEventCreate(&start));
#ifdef FIXED
    OK(cudaEventCreateWithFlags(&stop, cudaEventBlockingSync));
#else
    OK(cudaEventCreateWithFlags(&stop, cudaEventBlockingSync | cudaEventDisableTiming));
#endif
    OK(cudaEventRecord(start));
    OK(cudaEventRecord(stop));
    OK(cudaEventSynchronize(stop));
    OK(cudaEventElapsedTime(&milliseconds, start, stop)); // BUG
    OK(cudaEventDestroy(start));
    OK(cudaEventDestroy(stop));
}
