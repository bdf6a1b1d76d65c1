// What the race detector needs from a GPU. The tests compile the detector as C, and give it these functions themselves.
#pragma once
#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

typedef unsigned long long Word;
typedef uint32_t Lanes;
#define ALL_LANES (~0u)
// Sixteen bytes that are read and replaced as one.
typedef struct __attribute__((aligned(16))) { Word low, high; } Pair;
// Before sm_90, `high` has this value while a pair is being replaced.
#define LOCKED (~0ull)

#ifdef __CUDACC__
#define RACE_INLINE static __device__ __forceinline__
// One copy serves all patches, which then need few registers on their way around it.
#define RACE_OUTLINE static __device__ __noinline__
#define SPECIAL(name) ({ uint32_t value; asm("mov.u32 %0, %%" name ";" : "=r"(value)); value; })

RACE_INLINE uint32_t own_thread() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
RACE_INLINE Word own_block() { return blockIdx.x + (Word)gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }
RACE_INLINE uint32_t block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
RACE_INLINE Word grid_blocks() { return (Word)gridDim.x * (gridDim.y * gridDim.z); }
RACE_INLINE void store_widths(volatile uint32_t *to) { to[0] = gridDim.x, to[1] = gridDim.y, to[2] = blockDim.x, to[3] = blockDim.y; }

RACE_INLINE Word own_grid() {
    Word grid;
    asm("mov.u64 %0, %%gridid;" : "=l"(grid));
    return grid;
}

RACE_INLINE Lanes active_lanes() { return __activemask(); }
RACE_INLINE Lanes lanes_alike(Lanes lanes, uint32_t value) { return __match_any_sync(lanes, value); }
RACE_INLINE uint32_t count_of(Lanes lanes) { return __popc(lanes); }
RACE_INLINE uint32_t highest_bit(uint32_t bits) { return 31 - __clz(bits); }
RACE_INLINE uint32_t rank_among(Lanes lanes) { return __popc(lanes & SPECIAL("lanemask_lt")); }
RACE_INLINE Word from_first(Lanes lanes, Word value) { return __shfl_sync(lanes, value, __ffs(lanes) - 1); }
RACE_INLINE void converge(Lanes lanes) { __syncwarp(lanes); }
// Up to 2 microseconds.
RACE_INLINE void linger() { __nanosleep(((uint32_t)clock() ^ own_thread() / 32) * 0x9e3779b9u >> 21); }
RACE_INLINE bool is_on_stack(const void *pointer) { return __isLocal(pointer); }
RACE_INLINE void publish() { __threadfence_system(); }

RACE_INLINE Word load_word(const Word *place) {
    Word word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(place) : "memory");
    return word;
}

RACE_INLINE Word add_one(Word *place) {
    Word old;
    asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], 1;" : "=l"(old) : "l"(place) : "memory");
    return old;
}

RACE_INLINE void raise_to(Word *place, Word value) { asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(place), "l"(value) : "memory"); }
RACE_INLINE Word fetch_max(Word *place, Word value) { return atomicMax(place, value); }

RACE_INLINE Pair load_pair(const Pair *place) {
    Pair pair;
    asm volatile("{ .reg .b128 both; ld.relaxed.gpu.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
                 : "=l"(pair.low), "=l"(pair.high) : "l"(place) : "memory");
    return pair;
}

RACE_INLINE void store_pair(Pair *place, Pair pair) {
    asm volatile("{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }"
                 ::"l"(place), "l"(pair.low), "l"(pair.high) : "memory");
}

// If the place has something other than `*expected`, that is put in `*expected` instead.
RACE_INLINE bool replace_pair(Pair *place, Pair *expected, Pair pair) {
#if __CUDA_ARCH__ >= 900
    Pair old = *expected;
    asm volatile("{ .reg .b128 old, next; mov.b128 old, {%0, %1}; mov.b128 next, {%3, %4};"
                 "atom.relaxed.gpu.global.cas.b128 old, [%2], old, next; mov.b128 {%0, %1}, old; }"
                 : "+l"(expected->low), "+l"(expected->high) : "l"(place), "l"(pair.low), "l"(pair.high) : "memory");
    return expected->low == old.low && expected->high == old.high;
#else
    Lanes lanes = active_lanes();
    bool is_won = expected->high != LOCKED && atomicCAS(&place->high, expected->high, LOCKED) == expected->high;
    if (is_won) store_pair(place, pair);
    converge(lanes);
    if (!is_won) *expected = load_pair(place);
    return is_won;
#endif
}
#else
#define RACE_INLINE static inline
#define RACE_OUTLINE static inline
#include "race_host.h"
#endif
