// Memory is allocated during a capture, which only the relaxed mode allows.
// RULE: capture-violation
#include "../cuda_support.cuh"

int main() {
    void *scratch = nullptr;
    cudaStream_t stream;
    cudaGraph_t graph = nullptr;
    OK(cudaStreamCreate(&stream));
#ifdef FIXED
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
#else
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
#endif
    OK(cudaMalloc(&scratch, 400)); // BUG
    if (scratch) OK(cudaMemsetAsync(scratch, 0, 400, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    if (graph) OK(cudaGraphDestroy(graph));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(scratch));
}
