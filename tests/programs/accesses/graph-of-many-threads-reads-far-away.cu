// Every thread of a graph's second kernel reads far from its table, with the instruction that the first used for pinned memory.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../cuda_support.cuh"

__global__ void look_up(const int *table, long long at, int *found) { found[blockIdx.x * blockDim.x + threadIdx.x] = table[at]; }

int main() {
#ifdef FIXED
    const long long at = 5;
#else
    const long long at = 1ll << 36;
#endif
    int *pinned, *table, *found;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMallocHost(&pinned, 64));
    OK(cudaMalloc(&table, 64));
    OK(cudaMalloc(&found, 4 << 20));
    OK(cudaStreamCreate(&stream));
    OK(cudaMemsetAsync(table, 0, 64, stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    look_up<<<1, 32, 0, stream>>>(pinned, 0, found);
    look_up<<<4096, 256, 0, stream>>>(table, at, found);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, stream)); // BUG
    return cudaStreamSynchronize(stream) != cudaSuccess;
}
