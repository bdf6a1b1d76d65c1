// A captured graph is replayed after one of its buffers was freed.
// RULE: use-after-free
#include "../cuda_support.cuh"

__global__ void fill(int *first, int *second) { first[threadIdx.x] = second[threadIdx.x] = 1; }

int main() {
    int *scratch, *output;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&scratch, 400));
    OK(cudaMalloc(&output, 400));
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    fill<<<1, 100, 0, stream>>>(output, scratch);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
#ifndef FIXED
    OK(cudaFree(scratch));
#endif
    OK(cudaGraphLaunch(executable, stream)); // BUG
    OK(cudaStreamSynchronize(stream));
#ifdef FIXED
    OK(cudaFree(scratch)); // The graph outlives its buffer, but never runs again.
#endif
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(output));
}
