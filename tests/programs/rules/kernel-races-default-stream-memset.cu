// A non-blocking stream does not wait for the default stream's memset of its kernel's buffer.
// RULE: stream-race
#include "../cuda_support.cuh"

__global__ void increment(int *counts) { counts[threadIdx.x]++; }

int main() {
    int *counts;
    cudaStream_t stream;
    OK(cudaMalloc(&counts, 400));
#ifdef FIXED
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamDefault));
#else
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
#endif
    OK(cudaMemset(counts, 0, 400));
    increment<<<1, 100, 0, stream>>>(counts); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(counts));
}
