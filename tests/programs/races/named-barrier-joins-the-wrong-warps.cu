// Each warp waits for its neighbour, but reads what a warp of another pair has written.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"

__global__ void exchange(int *out) {
    __shared__ int box[256];
    box[threadIdx.x] = threadIdx.x;
    asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 64) : "memory");
#ifdef FIXED
    out[threadIdx.x] = box[threadIdx.x ^ 32];
#else
    out[threadIdx.x] = box[threadIdx.x ^ 64];
#endif
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    exchange<<<1, 256>>>(words); // BUG
    OK(cudaDeviceSynchronize());
}
