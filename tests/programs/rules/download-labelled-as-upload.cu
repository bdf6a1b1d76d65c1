// A copy from the device to the host says that it goes the other way.
// RULE: wrong-direction
#include "../cuda_support.cuh"

int main() {
    int host[100], *device;
    OK(cudaMalloc(&device, sizeof host));
    OK(cudaMemset(device, 0, sizeof host));
#ifdef FIXED
    cudaMemcpyKind kind = cudaMemcpyDeviceToHost;
#else
    cudaMemcpyKind kind = cudaMemcpyHostToDevice;
#endif
    OK(cudaMemcpy(host, device, sizeof host, kind)); // BUG
    OK(cudaFree(device));
}
