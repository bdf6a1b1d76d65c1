// Threads pass one buffer along their per-thread streams, ordered by events, host waits, a query, the legacy stream and a callback.
#include "../cuda_support.cuh"
#include <future>
#include <thread>
#include <unistd.h>

__global__ void increment(int *values) { values[threadIdx.x]++; }

static void signal_host(void *promise) { static_cast<std::promise<void> *>(promise)->set_value(); }

// Runs `before`, rewrites the whole buffer and runs `after`, all on a new thread with a stream of its own.
template <class Before, class After> static void stage(int *values, Before before, After after) {
    std::thread([=] {
        before();
        OK(cudaMemsetAsync(values, 0, 400, cudaStreamPerThread));
        increment<<<1, 100, 0, cudaStreamPerThread>>>(values);
        after();
    }).join();
}

int main() {
    int host[100], *values;
    cudaEvent_t done;
    std::promise<void> called;
    std::future<void> callback = called.get_future();
    OK(cudaMalloc(&values, sizeof host));
    OK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
    auto nothing = [] {};
    auto record = [&] { OK(cudaEventRecord(done, cudaStreamPerThread)); };
    stage(values, nothing, record);
    stage(values, [&] { OK(cudaStreamWaitEvent(cudaStreamPerThread, done)); }, record);
    stage(values, [&] { OK(cudaEventSynchronize(done)); }, record);
    stage(values, [&] { while (cudaEventQuery(done) == cudaErrorNotReady) usleep(1000); }, [&] {
        OK(cudaMemsetAsync(values, 0, sizeof host, cudaStreamLegacy));
    });
    stage(values, nothing, [&] {
        OK(cudaLaunchHostFunc(cudaStreamPerThread, signal_host, &called));
        callback.wait();
    });
    stage(values, nothing, [] { OK(cudaStreamSynchronize(cudaStreamPerThread)); });
    OK(cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost));
    CHECK(host[99] == 1);
    OK(cudaEventDestroy(done));
    OK(cudaFree(values));
}
