// A graph is replayed without waiting for the upload of its input on another stream.
// RULE: stream-race
#include "../cuda_support.cuh"

__global__ void increment(int *values) { values[threadIdx.x]++; }

int main() {
    int *host, *device;
    cudaStream_t transfer, compute;
    cudaEvent_t uploaded;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMallocHost(&host, 400));
    OK(cudaMalloc(&device, 400));
    OK(cudaStreamCreate(&transfer));
    OK(cudaStreamCreate(&compute));
    OK(cudaEventCreate(&uploaded));
    OK(cudaStreamBeginCapture(compute, cudaStreamCaptureModeGlobal));
    increment<<<1, 100, 0, compute>>>(device);
    OK(cudaStreamEndCapture(compute, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    for (int index = 0; index < 100; index++) host[index] = index;
    OK(cudaMemcpyAsync(device, host, 400, cudaMemcpyHostToDevice, transfer));
    OK(cudaEventRecord(uploaded, transfer));
#ifdef FIXED
    OK(cudaStreamWaitEvent(compute, uploaded));
#endif
    OK(cudaGraphLaunch(executable, compute)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    OK(cudaEventDestroy(uploaded));
    OK(cudaStreamDestroy(transfer));
    OK(cudaStreamDestroy(compute));
    OK(cudaFree(device));
    OK(cudaFreeHost(host));
}
