// The second of three graph launches faults. Allocations, frees and launches go on around the captures.
// RULE: kernel-fault
// NEEDS: --guard --verify
#include "../cuda_support.cuh"

__global__ void fill(int *values, int count) {
    if (threadIdx.x < count) values[threadIdx.x] = count;
}

static cudaGraphExec_t capture(cudaStream_t stream, cudaStream_t side, int *values, int *host, int count) {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    int *before, *during;
    size_t nodes;
    OK(cudaMalloc(&before, 256));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    fill<<<1, 256, 0, stream>>>(values, count);
    OK(cudaMalloc(&during, 256));
    fill<<<1, 64, 0, side>>>(during, 64);
    OK(cudaMemcpyAsync(host, values, 512, cudaMemcpyDeviceToHost, stream));
    OK(cudaFree(before));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphGetNodes(graph, nullptr, &nodes));
    CHECK(nodes == 2);
    OK(cudaGraphInstantiate(&exec, graph));
    OK(cudaGraphDestroy(graph));
    OK(cudaFree(during));
    return exec;
}

int main() {
    cudaStream_t stream, side;
    int *values, *host;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    OK(cudaMalloc(&values, 512));
    OK(cudaMallocHost(&host, 512));
#ifdef FIXED
    const int count = 128;
#else
    const int count = 129;
#endif
    cudaGraphExec_t good = capture(stream, side, values, host, 100), bad = capture(stream, side, values, host, count);
    OK(cudaGraphLaunch(good, stream));
    OK(cudaGraphLaunch(bad, stream)); // BUG
    OK(cudaGraphLaunch(good, stream));
    OK(cudaStreamSynchronize(stream));
    for (cudaGraphExec_t exec : {good, bad}) OK(cudaGraphExecDestroy(exec));
    for (cudaStream_t each : {stream, side}) OK(cudaStreamDestroy(each));
    OK(cudaFreeHost(host));
    OK(cudaFree(values));
}
