// A captured launch is given a map with more rows than its matrix. Other launches find correct maps in memory.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../copies.cuh"

__device__ void clear(const CUtensorMap *map) {
    __shared__ alignas(128) float tile[TILE][TILE];
    for (int at = 0; at < TILE * TILE; at++) tile[at / TILE][at % TILE] = 0;
    store_tile(map, 0, blockIdx.x * TILE, tile);
    wait_for_stores();
}

__global__ void clear_given(const __grid_constant__ CUtensorMap map) { clear(&map); }
__global__ void clear_found(const CUtensorMap *map) { clear(map); }

int main() {
    float *matrix;
    CUtensorMap *uploaded;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&matrix, 60 * TILE * sizeof *matrix));
    OK(cudaMalloc(&uploaded, sizeof *uploaded));
    OK(cudaStreamCreate(&stream));
    CUtensorMap right = map_of(matrix, 60, TILE), padded = map_of(matrix, 64, TILE);
    OK(cudaMemcpyAsync(uploaded, &right, sizeof right, cudaMemcpyHostToDevice, stream));
    clear_found<<<2, 1, 0, stream>>>(uploaded);
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    clear_given<<<2, 1, 0, stream>>>(IS_FIXED ? right : padded); // BUG
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaDeviceSynchronize());
}
