// Work is captured again for a new buffer, but the executable graph is never updated.
// RULE: use-after-free
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

static cudaGraph_t capture(cudaStream_t stream, int *values) {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    fill<<<1, 100, 0, stream>>>(values);
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

int main() {
    int *first, *second;
    cudaStream_t stream;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&first, 400));
    OK(cudaMalloc(&second, 400));
    OK(cudaStreamCreate(&stream));
    cudaGraph_t before = capture(stream, first);
    OK(cudaGraphInstantiate(&executable, before));
    cudaGraph_t after = capture(stream, second);
#ifdef FIXED
    cudaGraphExecUpdateResultInfo result;
    OK(cudaGraphExecUpdate(executable, after, &result));
#endif
    OK(cudaFree(first));
    OK(cudaGraphLaunch(executable, stream)); // BUG
    OK(cudaStreamSynchronize(stream));
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(before));
    OK(cudaGraphDestroy(after));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(second));
}
