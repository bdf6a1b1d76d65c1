// Each side of a block is within its limit, but their product is not.
// RULE: invalid-launch
#include "../cuda_support.cuh"

__global__ void mark(int *flag) { atomicExch(flag, 1); }

int main() {
    int *flag;
    OK(cudaMalloc(&flag, sizeof *flag));
#ifdef FIXED
    dim3 block(32, 32);
#else
    dim3 block(32, 33);
#endif
    mark<<<1, block>>>(flag); // BUG
    OK(cudaGetLastError());
    OK(cudaDeviceSynchronize());
    OK(cudaFree(flag));
}
