// A kernel's pointer parameter holds host memory that was never registered.
// RULE: host-pointer-argument
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

int main() {
    int *host = (int *)aligned_alloc(4096, 4096), *argument = host;
#ifdef FIXED
    OK(cudaHostRegister(host, 4096, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&argument, host, 0));
#endif
    fill<<<1, 100>>>(argument); // BUG
    OK(cudaDeviceSynchronize());
#ifdef FIXED
    OK(cudaHostUnregister(host));
#endif
    free(host);
}
