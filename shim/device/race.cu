// What the Sanitizer API calls under `--races`. The instruction then goes ahead, whatever was found.
//
// The API takes one function for each kind of instruction. So where `--kernels` has one too, `OURS_and_THEIRS` calls both.
#define PATCH static __device__ __forceinline__ Word
#include "patch.cu"
#include "race_patches.h"

#define EXPORT extern "C" __device__ __noinline__ Word
// Each kind's parameters after the first two, their names, and what `--races` makes of them.
#define ALONE(ours, call, ...) \
    EXPORT cutrace_races_##ours(Word data, Word pc, ##__VA_ARGS__) { return call, GO_ON; }
#define JOINED(ours, theirs, call, their_call, ...)                                   \
    EXPORT cutrace_races_##ours##_and_##theirs(Word data, Word pc, ##__VA_ARGS__) { \
        return theirs their_call, call, GO_ON;                                        \
    }
#define BOTH(ours, theirs, call, their_call, ...) ALONE(ours, call, __VA_ARGS__) JOINED(ours, theirs, call, their_call, __VA_ARGS__)

#define ACCESS(how, ours, theirs)                                                                                    \
    how(ours, theirs, races_##ours(data, pc, address, size, flags, given), ((void *)data, pc, (void *)address, size, flags, given), \
        Word address, uint32_t size, uint32_t flags, const void *given)
#define MATRICES(how, theirs)                                                                                               \
    how(matrices, theirs, races_matrices(data, pc, offset, size, flags, count, given), ((void *)data, pc, offset, size, flags, count, given), \
        uint32_t offset, uint32_t size, uint32_t flags, uint32_t count, const void *given)
#define ASYNC_COPY(how, theirs)                                                                                  \
    how(copy, theirs, races_copy(data, pc, source, target, size), ((void *)data, pc, (void *)source, target, size, zeroes), \
        Word source, uint32_t target, uint32_t size, uint32_t zeroes)

ACCESS(BOTH, global, cutrace_global)
ACCESS(BOTH, shared, cutrace_shared)
MATRICES(BOTH, cutrace_matrices)
ASYNC_COPY(BOTH, cutrace_async_copy)
ASYNC_COPY(JOINED, cutrace_async_copy_start)

#if __CUDA_ARCH__ >= 900
ACCESS(JOINED, global, cutrace_global_watched)
ACCESS(JOINED, shared, cutrace_shared_watched)
MATRICES(JOINED, cutrace_matrices_watched)
#define BULK BOTH
#else
#define BULK(ours, theirs, call, their_call, ...) ALONE(ours, (void)0, __VA_ARGS__)
#endif

BULK(bulk_load, cutrace_bulk_load, races_bulk_load(data, pc, source, target, barrier, units), ((void *)data, pc, source, target, barrier, units, is_multicast),
     Word source, uint32_t target, uint32_t barrier, uint32_t units, uint32_t is_multicast)
BULK(bulk_shared, cutrace_bulk_shared, races_bulk_load(data, pc, source, target, barrier, units), ((void *)data, pc, source, target, barrier, units),
     uint32_t source, uint32_t target, uint32_t barrier, uint32_t units)
// Only the map knows the tile's size, so the copy is entered at its first word.
BULK(tile_load, cutrace_tile_load, races_bulk_load(data, pc, map + x0 * 16ull + ((Word)x1 << 20), target, barrier, 1),
     ((void *)data, pc, (const TensorMap *)map, target, barrier, x0, x1, x2, x3, x4, rank, is_multicast, mask, mode),
     Word map, uint32_t target, uint32_t barrier, int32_t x0, int32_t x1, int32_t x2, int32_t x3, int32_t x4, uint32_t rank,
     uint32_t is_multicast, uint32_t mask, uint32_t mode)

ALONE(exit, races_exit(data))
ALONE(arrive, races_arrive(data, barrier % NAMED_BARRIERS), uint32_t barrier)
ALONE(leave, races_leave(data, barrier % NAMED_BARRIERS, threads), uint32_t barrier, uint32_t threads)
ALONE(warp, races_warp(data, mask), uint32_t mask)
ALONE(mbarrier, races_mbarrier(data, barrier, action), Word barrier, uint32_t action)
ALONE(commit, races_commit(data))
ALONE(wait, races_wait(data, pending), uint32_t pending)
ALONE(copies_arrive, races_copies_arrive(data, barrier), uint32_t barrier)
ALONE(async_store, races_arrive(data, mbarrier_at(barrier)), uint32_t, uint32_t barrier)
