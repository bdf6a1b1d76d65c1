// A graph allocates and frees its own memory on every replay, and a launch attribute records the event that orders two streams.
#include "../cuda_support.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }
__global__ void idle() {}

int main() {
    int *host, *scratch, *output;
    cudaStream_t first, second;
    cudaEvent_t started;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaMallocHost(&host, 400));
    OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(cudaEventCreateWithFlags(&started, cudaEventDisableTiming));
    OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&scratch, 400, first));
    OK(cudaMallocAsync(&output, 400, first));
    fill<<<1, 100, 0, first>>>(scratch);
    OK(cudaMemcpyAsync(output, scratch, 400, cudaMemcpyDeviceToDevice, first));
    OK(cudaFreeAsync(scratch, first));
    OK(cudaStreamEndCapture(first, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticEvent};
    attribute.val.programmaticEvent.event = started;
    cudaLaunchConfig_t launch = {dim3(1), dim3(1), 0, first, &attribute, 1};
    for (int lap = 0; lap < 3; lap++) {
        // Each replay allocates `output` again, at the address that the last lap freed.
        OK(cudaGraphLaunch(executable, first));
        OK(cudaLaunchKernelEx(&launch, idle));
        OK(cudaStreamWaitEvent(second, started));
        OK(cudaMemcpyAsync(host, output, 400, cudaMemcpyDeviceToHost, second));
        OK(cudaFreeAsync(output, second));
        OK(cudaStreamSynchronize(second));
        CHECK(host[99] == 1);
    }
    OK(cudaStreamSynchronize(first));
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    OK(cudaEventDestroy(started));
    for (cudaStream_t stream : {first, second}) OK(cudaStreamDestroy(stream));
    OK(cudaFreeHost(host));
}
