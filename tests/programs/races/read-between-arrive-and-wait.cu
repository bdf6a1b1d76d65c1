// Threads arrive at an mbarrier, and read each other's words before they have waited for it.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"
#include <cuda/barrier>
#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void mirror(int *out) {
    __shared__ int box[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, 256);
    __syncthreads();
    box[threadIdx.x] = threadIdx.x;
    auto token = barrier.arrive();
#ifdef FIXED
    barrier.wait(std::move(token));
#endif
    out[blockIdx.x * 256 + threadIdx.x] = box[255 - threadIdx.x];
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    mirror<<<4, 256>>>(words); // BUG
    OK(cudaDeviceSynchronize());
}
