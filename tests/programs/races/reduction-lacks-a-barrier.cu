// The steps of a reduction in shared memory have no barrier between them.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"

__global__ void sum(int *out) {
    __shared__ int parts[256];
    parts[threadIdx.x] = threadIdx.x;
    __syncthreads();
    for (int half = 128; half; half /= 2) {
        if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
#ifdef FIXED
        __syncthreads();
#endif
    }
    if (threadIdx.x == 0) out[blockIdx.x] = parts[0];
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    sum<<<64, 256>>>(words); // BUG
    OK(cudaDeviceSynchronize());
}
