// A copy on the legacy stream would have to wait for a blocking stream that is being captured.
// RULE: capture-violation
#include "../cuda_support.cuh"

__global__ void increment(int *values) { values[threadIdx.x]++; }

int main() {
    int host[100] = {}, *device;
    cudaStream_t stream;
    cudaGraph_t graph = nullptr;
    OK(cudaMalloc(&device, sizeof host));
#ifdef FIXED
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
#else
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamDefault));
#endif
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    increment<<<1, 100, 0, stream>>>(device);
    OK(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice)); // BUG
    OK(cudaStreamEndCapture(stream, &graph));
    if (graph) OK(cudaGraphDestroy(graph));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(device));
}
