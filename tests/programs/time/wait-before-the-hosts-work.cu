// Each step waits for its kernel, so the GPU is idle while the host prepares the next.
// RULE: needless-wait
// NEEDS: --gpu
// THEN: stats
#include "stopwatch.cuh"

int main() {
    time_steps(600, [] {
        work_on_host(700);
        work<<<1, 1>>>(900);
#ifndef FIXED
        OK(cudaDeviceSynchronize()); // BUG
#endif
    });
}
