// Each step allocates its own scratch buffer, and frees it.
// RULE: allocation-churn
// NEEDS: --gpu
// THEN: stats
#include "stopwatch.cuh"

int main() {
    const int count = 16 << 20;
    float *scratch = nullptr;
    time_steps(1500, [&] {
        if (!scratch) OK(cudaMalloc(&scratch, count * sizeof(float))); // BUG
        OK(cudaMemsetAsync(scratch, 0, count * sizeof(float)));
        scale<<<count / 256, 256>>>(scratch, count);
#ifndef FIXED
        OK(cudaFree(scratch));
        scratch = nullptr;
#endif
    });
    OK(cudaFree(scratch));
}
