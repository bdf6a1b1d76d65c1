// A launch asks for more than 48 KiB of dynamic shared memory without opting in.
// RULE: invalid-launch
#include "../cuda_support.cuh"

__global__ void reverse(int *values) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = threadIdx.x;
    __syncthreads();
    values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

int main() {
    const int shared = 64 << 10;
    int *values;
    OK(cudaMalloc(&values, 400));
#ifdef FIXED
    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
#endif
    reverse<<<1, 100, shared>>>(values); // BUG
    OK(cudaGetLastError());
    OK(cudaDeviceSynchronize());
    OK(cudaFree(values));
}
