// A node gets a new buffer in the graph, but the executable graph keeps the freed one.
// RULE: use-after-free
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

int main() {
    int *first, *second;
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&first, 400));
    OK(cudaMalloc(&second, 400));
    OK(cudaGraphCreate(&graph, 0));
    void *arguments[] = {&first};
    cudaKernelNodeParams parameters = {(void *)fill, dim3(1), dim3(100), 0, arguments, nullptr};
    OK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
    OK(cudaGraphInstantiate(&executable, graph));
    arguments[0] = &second;
#ifdef FIXED
    OK(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
#else
    OK(cudaGraphKernelNodeSetParams(node, &parameters));
#endif
    OK(cudaFree(first));
    OK(cudaGraphLaunch(executable, 0)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    OK(cudaFree(second));
}
