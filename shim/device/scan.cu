// The kernels that `--values` runs after a launch, on its stream. They differ only in the size of their parameter, which
// the driver copies at each launch.
#include "scan.h"

enum { WARP = 32 };

// Gives the first lane the sum of the first `lanes`.
INLINE Tally sum_lanes(Tally tally, int lanes) {
    ROLLED for (int step = lanes / 2; step; step /= 2) {
        auto from_lane = [=](Word word) { return __shfl_down_sync(~0u, word, step); };
        merge(&tally, {from_lane(tally.hash), from_lane(tally.nans), from_lane(tally.infinities), from_lane(tally.least), from_lane(tally.greatest)});
    }
    return tally;
}

INLINE void scan(const Header *header, const Operand *operands) {
    __shared__ Tally of_warps[THREADS / WARP];
    if (!header->count) return;
    Share share = share_of(header, operands, blockIdx.x);
    Operand operand = operands[share.index];
    Tally tally = {};
    if (!is_freed(header, &operand)) tally = tally_share(&operand, share.block * THREADS + threadIdx.x, share.blocks * THREADS);
    tally = sum_lanes(tally, WARP);
    if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = tally;
    __syncthreads();
    if (threadIdx.x >= WARP) return;
    tally = sum_lanes(of_warps[threadIdx.x % (THREADS / WARP)], THREADS / WARP);
    if (threadIdx.x == 0) finish_block(header, &operand, share, tally);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) cutrace_scan_small(const __grid_constant__ SmallScan given) {
    scan(&given.header, given.operands);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) cutrace_scan_large(const __grid_constant__ LargeScan given) {
    scan(&given.header, given.operands);
}
