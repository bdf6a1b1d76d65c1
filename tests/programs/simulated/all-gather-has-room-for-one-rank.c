// The result of an all-gather is allocated for one rank's part.
// RULE: undersized-operand
// NOT ON WINDOWS: it has no NCCL
#include "../../sim/nccl_api.h"
#include "../kernels.h"

#ifdef FIXED
enum { PARTS = 2 };
#else
enum { PARTS = 1 };
#endif

int main(void) {
    unsigned *word = device_word(1), *results[2];
    ncclComm_t ranks[2];
    OK(ncclCommInitAll(ranks, 2, 0));
    OK(ncclGroupStart());
    for (int rank = 0; rank < 2; rank++) {
        OK(cudaMalloc(&results[rank], PARTS * sizeof *word));
        OK(ncclAllGather(word, results[rank], 1, NCCL_INT32, ranks[rank], 0)); // BUG
    }
    OK(ncclGroupEnd());
    for (int rank = 0; rank < 2; rank++) {
        download(results[rank]);
        OK(ncclCommDestroy(ranks[rank]));
        OK(cudaFree(results[rank]));
    }
    OK(cudaFree(word));
}
