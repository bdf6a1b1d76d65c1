// A pipeline leaves two groups of copies pending, and reads the tile of one of them.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"
#include <cuda_pipeline.h>

#ifdef FIXED
constexpr int PENDING = 1;
#else
constexpr int PENDING = 2;
#endif

__global__ void sum_tiles(int *out, const int *in) {
    __shared__ int tiles[3][256];
    int sum = 0;
    for (int stage = 0; stage < 10; stage++) {
        if (stage >= 2) __pipeline_wait_prior(PENDING), __syncthreads();
        __pipeline_memcpy_async(&tiles[stage % 3][threadIdx.x], &in[stage * 256 + threadIdx.x], sizeof(int));
        __pipeline_commit();
        if (stage >= 2) sum += tiles[(stage - 2) % 3][255 - threadIdx.x];
    }
    __pipeline_wait_prior(0);
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    sum_tiles<<<4, 256>>>(words, words + 4096); // BUG
    OK(cudaDeviceSynchronize());
}
