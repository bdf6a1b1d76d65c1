// Doubles are put right after an odd number of floats in dynamic shared memory.
// RULE: misaligned-access
// NEEDS: --kernels
#include "../cuda_support.cuh"

__global__ void widen(int floats, double *result) {
    extern __shared__ float narrow[];
    double *wide = reinterpret_cast<double *>(narrow + floats);
    narrow[threadIdx.x] = threadIdx.x;
    wide[threadIdx.x] = threadIdx.x;
    __syncthreads();
    result[threadIdx.x] = wide[30 - threadIdx.x] + narrow[30 - threadIdx.x];
}

int main() {
#ifdef FIXED
    const int floats = 32;
#else
    const int floats = 31;
#endif
    double *result;
    OK(cudaMalloc(&result, 31 * sizeof *result));
    widen<<<1024, 31, 512>>>(floats, result); // BUG
    return cudaDeviceSynchronize() != cudaSuccess;
}
