// A graph embeds a copy of a child graph, so changing the original child leaves the freed pointer in place.
// RULE: use-after-free
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

int main() {
    int *first, *second;
    cudaGraph_t parent, child;
    cudaGraphNode_t kernel, embedded;
    cudaGraphExec_t executable;
    OK(cudaMalloc(&first, 400));
    OK(cudaMalloc(&second, 400));
    OK(cudaGraphCreate(&parent, 0));
    OK(cudaGraphCreate(&child, 0));
    void *arguments[] = {&first};
    cudaKernelNodeParams parameters = {(void *)fill, dim3(1), dim3(100), 0, arguments, nullptr};
    OK(cudaGraphAddKernelNode(&kernel, child, nullptr, 0, &parameters));
#ifndef FIXED
    OK(cudaGraphAddChildGraphNode(&embedded, parent, nullptr, 0, child));
#endif
    arguments[0] = &second;
    OK(cudaGraphKernelNodeSetParams(kernel, &parameters));
#ifdef FIXED
    OK(cudaGraphAddChildGraphNode(&embedded, parent, nullptr, 0, child));
#endif
    OK(cudaGraphInstantiate(&executable, parent));
    OK(cudaFree(first));
    OK(cudaGraphLaunch(executable, 0)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(parent));
    OK(cudaGraphDestroy(child));
    OK(cudaFree(second));
}
