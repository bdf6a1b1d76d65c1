// A kernel's pointer parameter holds memory that was freed.
// RULE: use-after-free
#include "../cuda_support.cuh"

__global__ void copy(float *to, const float *from) { to[threadIdx.x] = from[threadIdx.x]; }

int main() {
    float *input, *output;
    OK(cudaMalloc(&input, 400));
    OK(cudaMalloc(&output, 400));
    OK(cudaMemset(input, 0, 400));
#ifndef FIXED
    OK(cudaFree(input));
#endif
    copy<<<1, 100>>>(output, input); // BUG
    OK(cudaDeviceSynchronize());
#ifdef FIXED
    OK(cudaFree(input));
#endif
    OK(cudaFree(output));
}
