// A pitch is given in elements, which makes it less than the row's width in bytes.
// RULE: out-of-bounds
#include "../cuda_support.cuh"

int main() {
    float host[8][50] = {}, *device;
    size_t device_pitch, width = sizeof host[0];
    OK(cudaMallocPitch(&device, &device_pitch, width, 8));
#ifdef FIXED
    size_t host_pitch = 50 * sizeof(float);
#else
    size_t host_pitch = 50;
#endif
    OK(cudaMemcpy2D(device, device_pitch, host, host_pitch, width, 8, cudaMemcpyHostToDevice)); // BUG
    OK(cudaFree(device));
}
