// Each device gets a buffer and a memset. Resetting one leaves the other's buffer alive.
#include "../support.h"

int main(void) {
    char *buffers[2];
    for (int device = 0; device < 2; device++) {
        OK(cudaSetDevice(device));
        OK(cudaMalloc(&buffers[device], 1000 << device));
        OK(cudaMemset(buffers[device], 0, 1000));
    }
    OK(cudaDeviceReset());
    OK(cudaSetDevice(0));
    OK(cudaFree(buffers[0]));
}
