// A bulk copy fetches the next tile while other warps still read the last.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"
#include <cooperative_groups.h>
#include <cuda/barrier>
#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void sum_tiles(int *out, const int *in) {
    __shared__ alignas(128) int tile[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, 256);
    __syncthreads();
    int sum = 0;
    for (int round = 0; round < 4; round++) {
        cuda::memcpy_async(cooperative_groups::this_thread_block(), tile, in + 256 * round, cuda::aligned_size_t<16>(sizeof tile), barrier);
        barrier.arrive_and_wait();
        sum += tile[255 - threadIdx.x];
#ifdef FIXED
        __syncthreads();
#endif
    }
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    sum_tiles<<<4, 256>>>(words, words + 4096); // BUG
    OK(cudaDeviceSynchronize());
}
