// The host may wait for the device on just the lines that say so.
#include "../support.h"

int main(void) {
    static char pageable[4096], registered[4096];
    char *device, *other, *pinned;
    Handle stream;
    OK(cudaMalloc(&device, 64));
    OK(cudaMalloc(&other, 64));
    OK(cudaMallocHost(&pinned, 64));
    OK(cudaHostRegister(registered, sizeof registered, 0));
    OK(cudaStreamCreate(&stream));
    OK(cudaMemset(device, 0, 64));
    OK(cudaMemset(pinned, 0, 64)); // waits
    OK(cudaMemcpy(device, pageable, 64, INFERRED)); // waits
    OK(cudaMemcpy(other, device, 64, INFERRED));
    OK(cudaMemcpy(pinned, device, 64, INFERRED)); // waits
    OK(cudaMemcpyAsync(device, pinned, 64, INFERRED, stream));
    OK(cudaMemcpyAsync(device, pageable, 64, INFERRED, stream)); // waits
    OK(cudaMemcpyAsync(pageable, device, 64, INFERRED, stream)); // waits
    OK(cudaMemcpyAsync(pinned, device, 64, INFERRED, stream));
    cudaStreamQuery(stream);
    OK(cudaStreamSynchronize(stream)); // waits
    OK(cudaHostUnregister(registered)); // waits
    OK(cudaFree(0));
    OK(cudaFree(other)); // waits
    OK(cudaFreeHost(pinned)); // waits
}
