// A kernel faults, and every later call repeats the error.
#include "../support.h"

int main(void) {
    char *buffer;
    OK(cudaMalloc(&buffer, 100));
    Handle module, fault = load_kernel(&module, "fault");
    OK(cudaLaunchKernel(fault, (dim3){1, 1, 1}, (dim3){1, 1, 1}, 0, 0, 0));
    CHECK(cudaDeviceSynchronize() == ILLEGAL_ADDRESS);
    CHECK(cudaGetLastError() == ILLEGAL_ADDRESS);
    CHECK(cudaMemset(buffer, 0, 100) == ILLEGAL_ADDRESS);
    CHECK(cudaFree(buffer) == ILLEGAL_ADDRESS);
}
