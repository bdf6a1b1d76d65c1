// A copy into the middle of a buffer is one element too long.
// RULE: out-of-bounds
#include "../cuda_support.cuh"

int main() {
    int host[100] = {}, *device;
    OK(cudaMalloc(&device, sizeof host));
#ifdef FIXED
    size_t count = 60;
#else
    size_t count = 61;
#endif
    OK(cudaMemcpy(device + 40, host, count * sizeof(int), cudaMemcpyHostToDevice)); // BUG
    OK(cudaFree(device));
}
