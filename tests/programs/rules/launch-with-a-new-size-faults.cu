// Of three kernels that have all run well before, one is given a number that it has not had.
// RULE: kernel-fault
#include "../cuda_support.cuh"

__global__ void clear(float *values) { values[threadIdx.x] = 0; }
__global__ void spread(float *values, long stride) { values[threadIdx.x * stride] = 1; }
__global__ void scale(float *values, float factor) { values[threadIdx.x] *= factor; }

int main() {
    float *values;
    OK(cudaMalloc(&values, 64 * sizeof(float)));
#ifdef FIXED
    const long last = 2;
#else
    const long last = 1l << 36;
#endif
    for (long stride : {1l, last}) {
        clear<<<1, 32>>>(values);
        spread<<<1, 32>>>(values, stride); // BUG
        scale<<<1, 32>>>(values, 0.5f);
        OK(cudaDeviceSynchronize());
    }
    OK(cudaFree(values));
}
