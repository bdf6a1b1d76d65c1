// Rows of 130 floats are read as float4, so every second row starts between two vectors.
// RULE: misaligned-access
// NEEDS: --kernels
#include "../cuda_support.cuh"

__global__ void first_sums(const float *rows, int length, float *sums) {
    float4 four = reinterpret_cast<const float4 *>(rows + blockIdx.x * length)[threadIdx.x];
    sums[blockIdx.x * blockDim.x + threadIdx.x] = four.x + four.y + four.z + four.w;
}

int main() {
#ifdef FIXED
    const int length = 132;
#else
    const int length = 130;
#endif
    float *rows, *sums;
    OK(cudaMalloc(&rows, 2 * length * sizeof *rows));
    OK(cudaMalloc(&sums, 2 * 32 * sizeof *sums));
    OK(cudaMemset(rows, 0, 2 * length * sizeof *rows));
    first_sums<<<2, 32>>>(rows, length, sums); // BUG
    return cudaDeviceSynchronize() != cudaSuccess;
}
