// A capture forks before its memset, so the branch that copies the buffer is not ordered after it.
// RULE: stream-race
#include "../cuda_support.cuh"

int main() {
    char *source, *copy;
    cudaStream_t trunk, branch;
    cudaEvent_t forked, joined;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&source, 400));
    OK(cudaMalloc(&copy, 400));
    OK(cudaStreamCreate(&trunk));
    OK(cudaStreamCreate(&branch));
    OK(cudaEventCreate(&forked));
    OK(cudaEventCreate(&joined));
    OK(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
#ifndef FIXED
    OK(cudaEventRecord(forked, trunk));
#endif
    OK(cudaMemsetAsync(source, 1, 400, trunk));
#ifdef FIXED
    OK(cudaEventRecord(forked, trunk));
#endif
    OK(cudaStreamWaitEvent(branch, forked));
    OK(cudaMemcpyAsync(copy, source, 400, cudaMemcpyDeviceToDevice, branch));
    OK(cudaEventRecord(joined, branch));
    OK(cudaStreamWaitEvent(trunk, joined));
    OK(cudaStreamEndCapture(trunk, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0ull)); // BUG
    OK(cudaGraphLaunch(executable, trunk));
    OK(cudaStreamSynchronize(trunk));
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    for (cudaEvent_t event : {forked, joined}) OK(cudaEventDestroy(event));
    for (cudaStream_t stream : {trunk, branch}) OK(cudaStreamDestroy(stream));
    for (char *buffer : {source, copy}) OK(cudaFree(buffer));
}
