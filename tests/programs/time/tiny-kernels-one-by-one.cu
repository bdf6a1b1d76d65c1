// Each step launches a hundred kernels of one block.
// RULE: launch-bound
// NEEDS: --gpu
// THEN: stats
#include "stopwatch.cuh"

int main() {
    float *values;
    cudaStream_t stream;
    OK(cudaMalloc(&values, 256 * sizeof(float)));
    OK(cudaMemset(values, 0, 256 * sizeof(float)));
    OK(cudaStreamCreate(&stream));
    auto step = [=] {
        for (int done = 0; done < 100; done++) scale<<<1, 256, 0, stream>>>(values, 256); // BUG
    };
#ifdef FIXED
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step();
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    time_steps(2000, [=] { OK(cudaGraphLaunch(executable, stream)); });
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
#else
    time_steps(2000, step);
#endif
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(values));
}
