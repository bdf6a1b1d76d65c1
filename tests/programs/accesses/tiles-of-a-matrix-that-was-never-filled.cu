// A matrix is given a tensor map, and no contents.
// RULE: uninitialized-read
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
    OK(cudaMalloc(&matrix, 64 * TILE * sizeof *matrix));
    OK(cudaMalloc(&sums, 2 * TILE * sizeof *sums));
    CUtensorMap map = map_of(matrix, 64, TILE);
    if (IS_FIXED) OK(cudaMemset(matrix, 0, 64 * TILE * sizeof *matrix));
    sum<<<2, TILE>>>(map, sums); // BUG
    OK(cudaDeviceSynchronize());
}
