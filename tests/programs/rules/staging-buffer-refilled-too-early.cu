// A pinned buffer is refilled while its upload is still queued. In the near miss, what refills it is ordered on the stream.
// RULE: host-buffer-changed
// NEEDS: --verify
#include "../cuda_support.cuh"
#include <cstring>

enum { SIZE = 4096 };

__global__ void dawdle() {
    for (int lap = 0; lap < 300; lap++) __nanosleep(100000);
}
__global__ void refill(char *staging) { staging[threadIdx.x] = 4; }

int main() {
    cudaStream_t stream;
    char *staging, *device, *other, host[SIZE];
    OK(cudaStreamCreate(&stream));
    OK(cudaMallocHost(&staging, SIZE));
    OK(cudaMalloc(&device, SIZE));
    OK(cudaMalloc(&other, SIZE));
    OK(cudaMemset(other, 3, SIZE));
    memset(staging, 1, SIZE);
    for (int round = 0; round < 3; round++) {
        dawdle<<<1, 1, 0, stream>>>();
#ifdef FIXED
        if (round == 0) OK(cudaLaunchHostFunc(stream, [](void *bytes) { memset(bytes, 2, SIZE); }, staging));
        if (round == 1) OK(cudaMemcpyAsync(staging, other, SIZE, cudaMemcpyDeviceToHost, stream));
        if (round == 2) refill<<<1, 32, 0, stream>>>(staging);
#endif
        OK(cudaMemcpyAsync(device, staging, SIZE, cudaMemcpyHostToDevice, stream)); // BUG
#ifndef FIXED
        memset(staging, round + 2, SIZE);
#endif
        OK(cudaStreamSynchronize(stream));
        OK(cudaMemcpy(host, device, SIZE, cudaMemcpyDeviceToHost));
        CHECK(host[0] == round + 2);
    }
    OK(cudaFree(other));
    OK(cudaFree(device));
    OK(cudaFreeHost(staging));
    OK(cudaStreamDestroy(stream));
}
