// Lanes read their neighbours' words, and count on running together.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"

__global__ void swap(int *out) {
    __shared__ int box[32];
    box[threadIdx.x] = threadIdx.x;
#ifdef FIXED
    __syncwarp();
#endif
    out[threadIdx.x] = box[threadIdx.x ^ 1];
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    swap<<<1, 32>>>(words); // BUG
    OK(cudaDeviceSynchronize());
}
