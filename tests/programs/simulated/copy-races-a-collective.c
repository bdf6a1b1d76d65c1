// A copy reads what a collective on another stream is still writing. The near miss reads only the part that an all-gather in place
// leaves alone, and queues a second collective on the other stream, which NCCL orders after the first.
// RULE: stream-race
// NOT ON WINDOWS: it has no NCCL
#include "../../sim/nccl_api.h"
#include "../kernels.h"

#ifdef FIXED
enum { READ_PART = 0 };
#else
enum { READ_PART = 1 };
#endif

int main(void) {
    unsigned *results[2], host;
    Handle streams[] = {new_stream(NON_BLOCKING), new_stream(NON_BLOCKING)};
    ncclComm_t ranks[2];
    for (int rank = 0; rank < 2; rank++) OK(cudaMalloc(&results[rank], 2 * sizeof host));
    OK(ncclCommInitAll(ranks, 2, 0));
    for (int turn = 0; turn < 2; turn++) {
        OK(ncclGroupStart());
        for (int rank = 0; rank < 2; rank++) OK(ncclAllGather(results[rank] + rank, results[rank], 1, NCCL_INT32, ranks[rank], streams[turn]));
        OK(ncclGroupEnd());
    }
    OK(cudaMemcpyAsync(&host, results[0] + READ_PART, sizeof host, DEVICE_TO_HOST, streams[0])); // BUG
    for (int rank = 0; rank < 2; rank++) {
        OK(ncclCommDestroy(ranks[rank]));
        OK(cudaFree(results[rank]));
        OK(cudaStreamDestroy(streams[rank]));
    }
}
