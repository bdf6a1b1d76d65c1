// A second stream waits for an event that was recorded just before the allocation it uses.
// RULE: unordered-free
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

int main() {
    int *values;
    cudaStream_t owner, worker;
    cudaEvent_t allocated;
    OK(cudaStreamCreate(&owner));
    OK(cudaStreamCreate(&worker));
    OK(cudaEventCreate(&allocated));
#ifndef FIXED
    OK(cudaEventRecord(allocated, owner));
#endif
    OK(cudaMallocAsync(&values, 400, owner));
#ifdef FIXED
    OK(cudaEventRecord(allocated, owner));
#endif
    OK(cudaStreamWaitEvent(worker, allocated));
    fill<<<1, 100, 0, worker>>>(values); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFreeAsync(values, owner));
    OK(cudaStreamSynchronize(owner));
    OK(cudaEventDestroy(allocated));
    OK(cudaStreamDestroy(worker));
    OK(cudaStreamDestroy(owner));
}
