// A kernel reads what NCCL has received. NCCL's own kernel does not have that buffer among its parameters.
#include "../../sim/nccl_api.h"
#include "../kernels.h"

int main(void) {
    unsigned *received, *sum = device_word(0);
    ncclComm_t rank;
    OK(cudaMalloc(&received, sizeof *received));
    OK(ncclCommInitAll(&rank, 1, 0));
    OK(ncclRecv(received, 1, NCCL_INT32, 0, rank, 0));
    OK(LAUNCH(add, 0, sum, received));
    OK(cudaDeviceSynchronize());
    OK(ncclCommDestroy(rank));
}
