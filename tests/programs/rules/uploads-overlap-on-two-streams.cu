// Two streams each upload half of a buffer, but the halves overlap by a byte.
// RULE: stream-race
#include "../cuda_support.cuh"

int main() {
    const size_t half = 2048;
    char *host, *device;
    cudaStream_t first, second;
    OK(cudaMallocHost(&host, half));
    OK(cudaMalloc(&device, 2 * half));
    OK(cudaStreamCreate(&first));
    OK(cudaStreamCreate(&second));
    for (size_t index = 0; index < half; index++) host[index] = index;
#ifdef FIXED
    size_t offset = half;
#else
    size_t offset = half - 1;
#endif
    OK(cudaMemcpyAsync(device, host, half, cudaMemcpyHostToDevice, first));
    OK(cudaMemcpyAsync(device + offset, host, half, cudaMemcpyHostToDevice, second)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaStreamDestroy(first));
    OK(cudaStreamDestroy(second));
    OK(cudaFree(device));
    OK(cudaFreeHost(host));
}
