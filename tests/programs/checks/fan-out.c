// One zeroed buffer is copied to nine others, and all are read back after each copy. No kernel runs.
#include "../support.h"

enum { BUFFERS = 10, COUNT = 2000000, BYTES = COUNT * sizeof(float) };

int main(void) {
    float *buffers[BUFFERS], *host;
    int bad_reads = 0;
    for (int at = 0; at < BUFFERS; at++) {
        OK(cudaMalloc(&buffers[at], BYTES));
        OK(cudaMemset(buffers[at], 0, BYTES));
    }
    OK(cudaMallocHost(&host, BYTES));
    for (int target = 1; target < BUFFERS; target++) {
        OK(cudaMemcpy(buffers[target], buffers[0], BYTES, DEVICE_TO_DEVICE));
        for (int at = 0; at < BUFFERS; at++) {
            OK(cudaMemcpy(host, buffers[at], BYTES, DEVICE_TO_HOST));
            bad_reads += host[0] != 0 || memcmp(host, host + 1, BYTES - sizeof *host);
        }
    }
    for (int at = 0; at < BUFFERS; at++) OK(cudaFree(buffers[at]));
    OK(cudaFreeHost(host));
    return bad_reads != 0;
}
