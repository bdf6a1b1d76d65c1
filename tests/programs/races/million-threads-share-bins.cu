// A million threads count into 256 bins without an atomic. The launch is checked for its bounds too.
// RULE: kernel-race
// NEEDS: --races --kernels
#include "../cuda_support.cuh"

__global__ void count(int *bins) {
    unsigned bin = (blockIdx.x * blockDim.x + threadIdx.x) * 2654435761u >> 24;
#ifdef FIXED
    atomicAdd(&bins[bin], 1);
#else
    bins[bin] += 1;
#endif
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    count<<<4096, 256>>>(words); // BUG
    OK(cudaDeviceSynchronize());
}
