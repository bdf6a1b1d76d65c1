// The last 16-byte copy of 126 floats is not shortened, so it starts in bounds and ends outside.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../cuda_support.cuh"
#include <cuda_pipeline.h>

__global__ void stage(const float *values, int count, float *result) {
    __shared__ alignas(16) float tile[128];
    int at = 4 * threadIdx.x;
#ifdef FIXED
    __pipeline_memcpy_async(&tile[at], &values[at], 16, 4 * max(0, at + 4 - count));
#else
    __pipeline_memcpy_async(&tile[at], &values[at], 16);
#endif
    __pipeline_commit();
    __pipeline_wait_prior(0);
    result[threadIdx.x] = tile[at];
}

int main() {
    float *values, *result;
    OK(cudaMalloc(&values, 126 * sizeof *values));
    OK(cudaMalloc(&result, 32 * sizeof *result));
    OK(cudaMemset(values, 0, 126 * sizeof *values));
    stage<<<1, 32>>>(values, 126, result); // BUG
    OK(cudaDeviceSynchronize());
}
