// What the Sanitizer API calls before each access of a patched kernel. The access then goes ahead, whatever was found.
#include "copies.h"

// A patch returns 64 bits of zero, though the API reads only 32. For an access through a generic pointer, releases before 13.1
// call the patch for global memory, and then that for shared memory if a predicate that the first may have changed is true. The
// result is in the registers of the first argument, so such a stray call gets no data, and checks nothing.
#ifndef PATCH
#define PATCH extern "C" __device__ __noinline__ Word
#endif
enum { GO_ON = 0 };

PATCH cutrace_global(void *data, uint64_t pc, void *address, uint32_t size, uint32_t flags, const void *) {
    check_global(launch_of(data), pc, (Word)address, size, flags);
    return GO_ON;
}

PATCH cutrace_shared(void *data, uint64_t pc, void *offset, uint32_t size, uint32_t flags, const void *) {
    check_shared(launch_of(data), pc, (uint32_t)(Word)offset, size, flags);
    return GO_ON;
}

PATCH cutrace_matrices(void *data, uint64_t pc, uint32_t offset, uint32_t, uint32_t flags, uint32_t count, const void *) {
    check_matrices(launch_of(data), pc, offset, flags, count, SPECIAL_REGISTER("laneid"));
    return GO_ON;
}

PATCH cutrace_async_copy_start(void *data, uint64_t pc, void *source, uint32_t target, uint32_t size, uint32_t) {
    check_async_copy_of_unknown_length(launch_of(data), pc, (Word)source, target, size);
    return GO_ON;
}

PATCH cutrace_async_copy(void *data, uint64_t pc, void *source, uint32_t target, uint32_t size, uint32_t zeroes) {
    check_async_copy(launch_of(data), pc, (Word)source, target, size, size - zeroes);
    return GO_ON;
}

#if __CUDA_ARCH__ >= 900
INLINE const uint32_t *in_own_block(uint32_t offset) {
    return (const uint32_t *)__cvta_shared_to_generic(offset % (1 << 24) | SPECIAL_REGISTER("cluster_ctarank") << 24);
}

// These three take the place of those above in a module that copies tiles.
PATCH cutrace_global_watched(void *data, uint64_t pc, void *address, uint32_t size, uint32_t flags, const void *value) {
    watch_store(launch_of(data), size, flags, value);
    check_global(launch_of(data), pc, (Word)address, size, flags);
    return GO_ON;
}

PATCH cutrace_shared_watched(void *data, uint64_t pc, void *offset, uint32_t size, uint32_t flags, const void *value) {
    watch_store(launch_of(data), size, flags, value);
    watch_for_map(launch_of(data), pc, in_own_block((uint32_t)(Word)offset), (uint32_t)(Word)offset, size, flags);
    check_shared(launch_of(data), pc, (uint32_t)(Word)offset, size, flags);
    return GO_ON;
}

PATCH cutrace_matrices_watched(void *data, uint64_t pc, uint32_t offset, uint32_t, uint32_t flags, uint32_t count, const void *value) {
    watch_store(launch_of(data), 4 * count, flags, value);
    check_matrices(launch_of(data), pc, offset, flags, count, SPECIAL_REGISTER("laneid"));
    return GO_ON;
}

// The upper half of the word is a mask.
INLINE uint32_t bulk_bytes(uint32_t vectors) { return vectors % (1 << 16) * VECTOR; }

PATCH cutrace_bulk_load(void *data, uint64_t pc, uint64_t source, uint32_t target, uint32_t, uint32_t vectors, uint32_t) {
    check_bulk_copy(launch_of(data), pc, source, target, bulk_bytes(vectors), READS);
    return GO_ON;
}

PATCH cutrace_bulk_store(void *data, uint64_t pc, uint64_t target, uint32_t source, uint32_t vectors) {
    check_bulk_copy(launch_of(data), pc, target, source, bulk_bytes(vectors), WRITES);
    return GO_ON;
}

PATCH cutrace_bulk_reduction(void *data, uint64_t pc, uint64_t target, uint32_t source, uint32_t vectors) {
    check_bulk_copy(launch_of(data), pc, target, source, bulk_bytes(vectors), READS | WRITES);
    return GO_ON;
}

PATCH cutrace_bulk_shared(void *data, uint64_t pc, uint32_t source, uint32_t target, uint32_t, uint32_t vectors) {
    if (!bulk_bytes(vectors)) return GO_ON;
    check_shared(launch_of(data), pc, source, bulk_bytes(vectors), READS);
    check_shared(launch_of(data), pc, target, bulk_bytes(vectors), WRITES);
    return GO_ON;
}

PATCH cutrace_tile_load(void *data, uint64_t pc, const TensorMap *map, uint32_t target, uint32_t, int32_t x0, int32_t x1, int32_t x2,
                        int32_t x3, int32_t x4, uint32_t, uint32_t, uint32_t, uint32_t mode) {
    enum { TILED = 0 };
    const int32_t corner[] = {x0, x1, x2, x3, x4};
    if (mode == TILED) check_tile_load(launch_of(data), pc, map, target, corner);
    return GO_ON;
}
#endif

#if __CUDA_ARCH__ == 900
PATCH cutrace_product(void *data, uint64_t pc, uint32_t, uint32_t, uint32_t second, uint32_t bytes, uint32_t, uint32_t lanes) {
    enum { WARP_GROUP = 128 };
    uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, start = second % (1 << 24);
    // The size is a guide only, since an operand's rows need not be adjacent.
    uint32_t end = min(start + bytes, SHARED_START + SHARED_ROOM);
    if (lanes && start < end) check_operand(launch_of(data), pc, in_own_block(start), end - start, thread % WARP_GROUP, WARP_GROUP);
    return GO_ON;
}
#endif
