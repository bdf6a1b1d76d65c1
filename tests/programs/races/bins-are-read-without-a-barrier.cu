// Threads copy shared bins out while other warps may still be counting into them.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"

__global__ void count(int *out) {
    __shared__ int bins[16];
    if (threadIdx.x < 16) bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[threadIdx.x % 16], 1);
#ifdef FIXED
    __syncthreads();
#endif
    if (threadIdx.x < 16) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    count<<<4, 256>>>(words); // BUG
    OK(cudaDeviceSynchronize());
}
