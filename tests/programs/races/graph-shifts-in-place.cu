// A graph's second kernel shifts an array in place. Its other kernels use the same words from other blocks, which is no race.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"

enum { COUNT = 1024 };

__global__ void shift(int *to, const int *from, int by) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    to[at] = from[(at + by) % COUNT] + 1;
}

int main() {
    int *one, *other;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&one, COUNT * sizeof *one));
    OK(cudaMalloc(&other, COUNT * sizeof *other));
    OK(cudaStreamCreate(&stream));
    OK(cudaMemsetAsync(one, 0, COUNT * sizeof *one, stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    shift<<<4, 256, 0, stream>>>(other, one, 256);
#ifdef FIXED
    shift<<<4, 256, 0, stream>>>(one, other, 256);
#else
    shift<<<4, 256, 0, stream>>>(other, other, 256);
#endif
    shift<<<4, 256, 0, stream>>>(other, one, 512);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    for (int replay = 0; replay < 3; replay++) OK(cudaGraphLaunch(executable, stream)); // BUG
    OK(cudaStreamSynchronize(stream));
}
