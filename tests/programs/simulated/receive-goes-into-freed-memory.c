// A buffer is freed before the receive that fills it.
// RULE: use-after-free
// NOT ON WINDOWS: it has no NCCL
#include "../../sim/nccl_api.h"
#include "../kernels.h"

int main(void) {
    unsigned *word = device_word(1);
    ncclComm_t ranks[2];
    OK(ncclCommInitAll(ranks, 2, 0));
#ifndef FIXED
    OK(cudaFree(word));
#endif
    OK(ncclRecv(word, 1, NCCL_INT32, 1, ranks[0], 0)); // BUG
#ifdef FIXED
    OK(cudaFree(word));
#endif
    for (int rank = 0; rank < 2; rank++) OK(ncclCommDestroy(ranks[rank]));
}
