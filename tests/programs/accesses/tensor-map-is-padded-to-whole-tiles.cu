// The map of the result has its rows rounded up to whole tiles, so the last store is not clipped.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../copies.cuh"

__global__ void copy(const __grid_constant__ CUtensorMap target, const __grid_constant__ CUtensorMap source) {
    __shared__ alignas(128) float tile[TILE][TILE];
    __shared__ unsigned long long barrier;
    expect_bytes(&barrier, sizeof tile);
    load_tile(tile, &source, 0, blockIdx.x * TILE, &barrier);
    wait_for(&barrier);
    store_tile(&target, 0, blockIdx.x * TILE, tile);
    wait_for_stores();
}

__global__ void peek(const float *matrix, float *result) { *result = *matrix; }

int main() {
    float *source, *target;
    OK(cudaMalloc(&source, 60 * TILE * sizeof *source));
    OK(cudaMalloc(&target, 60 * TILE * sizeof *target));
    OK(cudaMemset(source, 0, 60 * TILE * sizeof *source));
    copy<<<2, 1>>>(map_of(target, IS_FIXED ? 60 : 64, TILE), map_of(source, 60, TILE)); // BUG
    // What a tile has stored counts as written.
    peek<<<1, 1>>>(target, source);
    OK(cudaDeviceSynchronize());
}
