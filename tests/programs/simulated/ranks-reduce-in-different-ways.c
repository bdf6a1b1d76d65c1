// One thread drives two ranks. One of them takes the maximum, and the other the sum.
// RULE: collective-mismatch
// NOT ON WINDOWS: it has no NCCL
#include "../../sim/nccl_api.h"
#include "../kernels.h"

#ifdef FIXED
enum { SECOND_REDUCTION = NCCL_SUM };
#else
enum { SECOND_REDUCTION = NCCL_MAX };
#endif

int main(void) {
    unsigned *words[] = {device_word(1), device_word(2)};
    ncclComm_t ranks[2];
    OK(ncclCommInitAll(ranks, 2, 0));
    OK(ncclGroupStart());
    OK(ncclAllReduce(words[0], words[0], 1, NCCL_INT32, NCCL_SUM, ranks[0], 0));
    OK(ncclAllReduce(words[1], words[1], 1, NCCL_INT32, SECOND_REDUCTION, ranks[1], 0)); // BUG
    OK(ncclGroupEnd());
    for (int rank = 0; rank < 2; rank++) {
        OK(ncclCommDestroy(ranks[rank]));
        OK(cudaFree(words[rank]));
    }
}
