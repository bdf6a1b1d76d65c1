// A device-to-device copy has ordinary host memory as its source.
// RULE: wrong-direction
#include "../cuda_support.cuh"

int main() {
    int *host = (int *)calloc(100, sizeof(int)), *device;
    OK(cudaMalloc(&device, 400));
#ifdef FIXED
    cudaMemcpyKind kind = cudaMemcpyDefault;
#else
    cudaMemcpyKind kind = cudaMemcpyDeviceToDevice;
#endif
    OK(cudaMemcpyAsync(device, host, 400, kind, 0)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFree(device));
    free(host);
}
