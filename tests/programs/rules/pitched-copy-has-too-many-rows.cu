// A 2D copy has one row too many for a buffer whose last row has no padding.
// RULE: out-of-bounds
#include "../cuda_support.cuh"

int main() {
    const size_t width = 100, pitch = 256;
    char host[9][width] = {}, *device;
    OK(cudaMalloc(&device, 7 * pitch + width));
#ifdef FIXED
    size_t rows = 8;
#else
    size_t rows = 9;
#endif
    OK(cudaMemcpy2D(device, pitch, host, width, width, rows, cudaMemcpyHostToDevice)); // BUG
    OK(cudaFree(device));
}
