// A kernel is given a pointer that was never allocated, and nothing else is running.
// RULE: kernel-fault
#include "../cuda_support.cuh"

__global__ void scale(float *values, int count, float factor) {
    if (threadIdx.x < count) values[threadIdx.x] *= factor;
}

int main() {
    float *first, *second = nullptr;
    OK(cudaMalloc(&first, 400));
    scale<<<1, 128>>>(first, 100, 0);
    OK(cudaDeviceSynchronize());
#ifdef FIXED
    OK(cudaMalloc(&second, 400));
#endif
    scale<<<1, 128>>>(second, 100, 0.5f); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFree(second));
    OK(cudaFree(first));
}
