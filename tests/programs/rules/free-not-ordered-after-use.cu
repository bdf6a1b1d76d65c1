// Stream-ordered memory is freed on one stream while a kernel on another may still use it.
// RULE: unordered-free
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

int main() {
    int *values;
    cudaStream_t owner, worker;
    cudaEvent_t used;
    OK(cudaStreamCreate(&owner));
    OK(cudaStreamCreate(&worker));
    OK(cudaEventCreate(&used));
    OK(cudaMallocAsync(&values, 400, owner));
    OK(cudaStreamSynchronize(owner));
    fill<<<1, 100, 0, worker>>>(values);
    OK(cudaEventRecord(used, worker));
#ifdef FIXED
    OK(cudaStreamWaitEvent(owner, used));
#endif
    OK(cudaFreeAsync(values, owner)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaEventDestroy(used));
    OK(cudaStreamDestroy(worker));
    OK(cudaStreamDestroy(owner));
}
