// What `--races` does at each kind of instruction. The parameters are the Sanitizer API's.
#pragma once
#include "race.h"

// The older versions of the API have no flags for scopes, so there the host drops the reports about such accesses.
enum { API_READ = 1, API_WRITE = 2, API_PREFETCH = 8, API_SCOPES = 0xf0, API_ATOMIC_WRITE = 0x100 };
enum { MBARRIER_INIT = 1, MBARRIER_WAIT = 6, MBARRIER_INVALIDATE = 7, MBARRIER_COPIES = 8, MBARRIER_COPIES_UNCOUNTED = 9 };
// A kernel with `SAMPLED` and more blocks than this has one piece in 16 checked, and other pieces at its next launch.
enum { FEW_BLOCKS = 16, PIECE_BYTES = 512, SAMPLE_BITS = 4 };
// A bulk copy is entered at this many words, spread over its length.
enum { BULK_WORDS = 16, BULK_UNIT = 16, MATRIX_ROWS = 8 };

RACE_INLINE Word in_shared(Word offset) { return SHARED_SPACE | LOW_BITS(offset, REGION_BITS); }

// For a read, `given` may point to a mask of the bytes that the kernel uses. Only one on the stack is safe to follow.
RACE_INLINE void check_plain(Word data, Word pc, Word address, uint32_t size, uint32_t flags, const void *given) {
    bool is_atomic = (flags & API_ATOMIC_WRITE) || ((flags & API_READ) && (flags & API_WRITE));
    enum Kind kind = is_atomic ? ATOMIC : flags & API_WRITE ? WRITE : READ;
    if ((!is_atomic && (flags & API_SCOPES)) || (kind == WRITE && !given)) size = 0;
    if ((flags & API_PREFETCH) || (!size && kind == READ)) return;
    check_access(data, pc, address, size, kind, given, kind == READ && is_on_stack(given) ? *(const uint32_t *)given : ~0u);
}

RACE_INLINE void races_global(Word data, Word pc, Word address, uint32_t size, uint32_t flags, const void *given) {
    if (!is_checked(data)) return;
    if (data & SAMPLED) {
        uint32_t piece = (uint32_t)(address / PIECE_BYTES) + (uint32_t)race_launch(data)->number;
        if (piece * 0x9e3779b9u >> (32 - SAMPLE_BITS) && grid_blocks() > FEW_BLOCKS) return;
    }
    check_plain(data, pc, address, size, flags, given);
}

RACE_INLINE void races_shared(Word data, Word pc, Word offset, uint32_t size, uint32_t flags, const void *given) {
    if (is_checked(data)) check_plain(data, pc, in_shared(offset), size, flags, given);
}

// The warp does what may tell another thread of its accesses.
RACE_INLINE void end_watch(Word data) {
    Order *order = watched_order(data);
    if (order) tick(order, own_warp());
}

RACE_INLINE void races_warp(Word data, Lanes mask) {
    Order *order = modelled_order(data);
    if (order) sync_lanes(order, mask);
    end_watch(data);
}

// The whole warp moves the matrices, and each of its first lanes names a row. What a row gets comes from other lanes, so the
// lane's own word only stands for it.
RACE_INLINE void races_matrices(Word data, Word pc, uint32_t offset, uint32_t size, uint32_t flags, uint32_t count, const void *given) {
    if (!is_checked(data)) return;
    Lanes lanes = active_lanes();
    races_warp(data, ALL_LANES);
    bool writes = flags & API_WRITE;
    if (own_thread() % WARP < MATRIX_ROWS * count) check_plain(data, pc, in_shared(offset), writes ? 4 : size, flags, writes ? given : 0);
    converge(lanes);
    races_warp(data, ALL_LANES);
}

RACE_INLINE void races_copy(Word data, Word pc, Word source, uint32_t target, uint32_t size) {
    if (modelled_order(data)) check_access(data, pc, in_shared(target), size, COPY, 0, source);
}

RACE_INLINE void races_copies_arrive(Word data, uint32_t barrier) {
    Order *order = modelled_order(data);
    if (order) complete_copies_on(order, mbarrier_at(barrier));
    end_watch(data);
}

// The active lanes all stand for one copy. The upper half of `units` is a mask.
RACE_INLINE void races_bulk_load(Word data, Word pc, Word source, uint32_t target, uint32_t barrier, uint32_t units) {
    Lanes lanes = active_lanes();
    uint32_t count = LOW_BITS(units, 16), step = (count + BULK_WORDS - 1) / BULK_WORDS;
    for (uint32_t at = 0; at < count && !rank_among(lanes); at += step) races_copy(data, pc, source + at * BULK_UNIT, target + at * BULK_UNIT, 4);
    converge(lanes);
    races_copies_arrive(data, barrier);
}

RACE_INLINE void races_commit(Word data) {
    Order *order = modelled_order(data);
    if (order) tick(order, copies_of(own_warp()));
}

RACE_INLINE void races_wait(Word data, uint32_t pending) {
    Order *order = modelled_order(data);
    if (order) wait_for_copies(order, pending);
}

RACE_INLINE void races_arrive(Word data, uint32_t barrier) {
    Order *order = modelled_order(data);
    if (order) release(order, barrier);
    end_watch(data);
}

// A watched access outlasts its thread, until the others pass a barrier.
RACE_INLINE void races_exit(Word data) {
    Order *order = modelled_order(data);
    if (order) release(order, 0);
}

RACE_INLINE void races_leave(Word data, uint32_t barrier, uint32_t threads) {
    Order *order = modelled_order(data);
    if (order) leave_barrier(order, barrier, threads);
    if (watched_order(data)) tick_all(watched_order(data));
}

// A wait is told of once it has succeeded, and all else before it happens.
RACE_INLINE void races_mbarrier(Word data, uint32_t barrier, uint32_t action) {
    if (action == MBARRIER_COPIES || action == MBARRIER_COPIES_UNCOUNTED) races_copies_arrive(data, barrier);
    else if (action == MBARRIER_WAIT && modelled_order(data)) acquire(modelled_order(data), mbarrier_at(barrier));
    else if (action != MBARRIER_WAIT && action != MBARRIER_INIT && action != MBARRIER_INVALIDATE) races_arrive(data, mbarrier_at(barrier));
}
