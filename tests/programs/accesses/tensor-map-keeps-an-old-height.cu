// A matrix has fewer rows than the map that its tiles are loaded through.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../copies.cuh"

__global__ void sum(const __grid_constant__ CUtensorMap matrix, float *sums) {
    __shared__ alignas(128) float tile[TILE][TILE];
    __shared__ unsigned long long barrier;
    if (threadIdx.x == 0) expect_bytes(&barrier, sizeof tile), load_tile(tile, &matrix, 0, blockIdx.x * TILE, &barrier);
    __syncthreads();
    wait_for(&barrier);
    float total = 0;
    for (int row = 0; row < TILE; row++) total += tile[row][threadIdx.x];
    sums[blockIdx.x * TILE + threadIdx.x] = total;
}

int main() {
    float *matrix, *sums;
    OK(cudaMalloc(&matrix, 60 * TILE * sizeof *matrix));
    OK(cudaMalloc(&sums, 2 * TILE * sizeof *sums));
    OK(cudaMemset(matrix, 0, 60 * TILE * sizeof *matrix));
    sum<<<2, TILE>>>(map_of(matrix, IS_FIXED ? 60 : 64, TILE), sums); // BUG
    OK(cudaDeviceSynchronize());
}
