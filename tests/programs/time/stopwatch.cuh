// What the programs that waste time share.
#pragma once
#include "../cuda_support.cuh"
#include <chrono>

using Clock = std::chrono::steady_clock;

static __global__ void scale(float *values, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) values[at] = values[at] * 0.5f + 1;
}

// Keeps the GPU busy for so many microseconds.
static __global__ void work(long long microseconds) {
    auto now = [] {
        long long time;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
        return time;
    };
    for (long long end = now() + 1000 * microseconds; now() < end;) {}
}

static inline void work_on_host(long long microseconds) {
    for (auto end = Clock::now() + std::chrono::microseconds(microseconds); Clock::now() < end;) {}
}

// Prints the seconds that the steps take, after a first one to warm up.
template <typename Step> static void time_steps(int steps, Step step) {
    step();
    OK(cudaDeviceSynchronize());
    auto begin = Clock::now();
    for (int done = 0; done < steps; done++) step();
    OK(cudaDeviceSynchronize());
    printf("seconds=%f\n", std::chrono::duration<double>(Clock::now() - begin).count());
}
