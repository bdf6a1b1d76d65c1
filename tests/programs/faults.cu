// One way to fault for each argument, for --core, and one to hang, for --on-hang dump. The line marked with the argument is where it happens.
#include "cuda_support.cuh"
#include <cassert>
#include <string>

const long FAR = 1l << 39;

__device__ __noinline__ void mark(volatile float *slots, long at) {
    slots[at] = 1; // local
}

__device__ __forceinline__ void bump(float *values, long at) {
    values[0] = atomicAdd(values + at, 1.f); // inlined
}

__global__ void faulty_local(float *values, long at) {
    float slots[64] = {};
    mark(slots, at);
    values[threadIdx.x] += slots[threadIdx.x % 64];
}

__global__ void faulty_inlined(float *values, long at) {
    if (blockIdx.x == 2 && threadIdx.x == 37) bump(values, at);
}

__global__ void faulty_store(float *values, long at) {
    values[at] = 1; // store
}

__global__ void faulty_assertion(long at) {
    assert(threadIdx.x != at); // assertion
}

__global__ void faulty_spin(volatile float *flag) {
    while (*flag != 1) continue; // spin
}

int main(int, char **arguments) {
    std::string kind = arguments[1];
    float *values;
    OK(cudaMalloc(&values, 1024));
    for (int step = 0; step < 20; step++) faulty_local<<<1, 64>>>(values, 0);
    if (kind == "local") faulty_local<<<1, 64>>>(values, 1 << 20);
    if (kind == "inlined") faulty_inlined<<<4, 64>>>(values, FAR);
    if (kind == "store") faulty_store<<<1, 1>>>(values, FAR);
    if (kind == "assertion") faulty_assertion<<<1, 64>>>(37);
    if (kind == "spin") faulty_spin<<<1, 1>>>(values + 255);
    for (int step = 0; step < 20; step++) faulty_local<<<1, 64>>>(values, 1);
    return cudaDeviceSynchronize() != cudaSuccess;
}
