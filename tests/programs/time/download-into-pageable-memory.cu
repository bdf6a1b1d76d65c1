// Each step's result goes into ordinary memory.
// RULE: pageable-copy
// NEEDS: --gpu
// THEN: stats
#include "stopwatch.cuh"

int main() {
    const int count = 4 << 20;
    float *on_device, *on_host;
    OK(cudaMalloc(&on_device, count * sizeof(float)));
    OK(cudaMemset(on_device, 0, count * sizeof(float)));
#ifdef FIXED
    OK(cudaMallocHost(&on_host, count * sizeof(float)));
#else
    on_host = new float[count];
#endif
    time_steps(500, [=] {
        scale<<<count / 256, 256>>>(on_device, count);
        OK(cudaMemcpy(on_host, on_device, count * sizeof(float), cudaMemcpyDeviceToHost)); // BUG
    });
    OK(cudaFree(on_device));
#ifdef FIXED
    OK(cudaFreeHost(on_host));
#else
    delete[] on_host;
#endif
}
