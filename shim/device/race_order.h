// What orders the threads of a block, as vector clocks with an entry for each warp, and one for each warp's `cp.async` groups.
//
// Every figure only grows, and nothing is ever reset or locked. A block that shares its `Order` with another, or a warp that
// reads a barrier late, so learns too much and never too little. That can hide a race, but cannot make one up.
#pragma once
#include "race_machine.h"

enum { WARP = 32, WARPS = 32, CLOCKS = 2 * WARPS, ORDERS = 1024, LANE_BITS = 5 };
// The things to synchronize on: the hardware's barriers, and `mbarrier`s by a hash of their address.
enum { NAMED_BARRIERS = 16, FIRST_MBARRIER = NAMED_BARRIERS, MBARRIERS = 31, BARRIERS = FIRST_MBARRIER + MBARRIERS };

typedef struct {
    // A warp's clock counts its synchronizations, and that of its copies counts their groups.
    Word clocks[CLOCKS];
    // What was done before these times is ordered before the warp's next access, or before the barrier's next waiter.
    Word warps[WARPS][CLOCKS], barriers[BARRIERS][CLOCKS];
    // The last `__syncwarp` of only some lanes, by the highest bit in which their numbers differ. It can order no lanes that
    // differ in a higher bit. One of the highest bit counts as the whole warp's.
    Word lanes[WARPS][LANE_BITS - 1];
    // The last launch in which each warp has loaded from shared memory.
    Word loaded_in[WARPS];
} Order;

RACE_INLINE uint32_t own_warp(void) { return own_thread() / WARP; }
RACE_INLINE uint32_t copies_of(uint32_t warp) { return WARPS + warp; }
RACE_INLINE uint32_t mbarrier_at(uint32_t address) { return FIRST_MBARRIER + address % (1 << 24) / 8 % MBARRIERS; }

// Each lane gets the new time.
RACE_INLINE Word tick(Order *order, uint32_t clock) {
    Lanes lanes = active_lanes();
    return from_first(lanes, rank_among(lanes) ? 0 : add_one(&order->clocks[clock]) + 1);
}

// The lanes of one instruction may name different barriers. Those that name the same one share the work.
RACE_INLINE void join(Word *to, const Word *from, uint32_t barrier) {
    Lanes all = active_lanes(), lanes = lanes_alike(all, barrier);
    uint32_t warps = (block_threads() + WARP - 1) / WARP;
    for (uint32_t at = rank_among(lanes); at < 2 * warps; at += count_of(lanes)) {
        uint32_t clock = at < warps ? at : copies_of(at - warps);
        raise_to(&to[clock], load_word(&from[clock]));
    }
    converge(all);
}

RACE_INLINE void sync_lanes(Order *order, Lanes mask) {
    uint32_t warp = own_warp(), bit = highest_bit((highest_bit(mask | 1) ^ highest_bit((mask & -mask) | 1)) | 1);
    Word time = tick(order, warp);
    raise_to(bit == LANE_BITS - 1 ? &order->warps[warp][warp] : &order->lanes[warp][bit], time);
}

RACE_INLINE void release(Order *order, uint32_t barrier) {
    Word time = tick(order, own_warp());
    raise_to(&order->warps[own_warp()][own_warp()], time);
    raise_to(&order->barriers[barrier][own_warp()], time);
    join(order->barriers[barrier], order->warps[own_warp()], barrier);
}

RACE_INLINE void acquire(Order *order, uint32_t barrier) { join(order->warps[own_warp()], order->barriers[barrier], barrier); }

// A thread that has exited counts as arrived at every barrier. It tells only the first.
RACE_INLINE void leave_barrier(Order *order, uint32_t barrier, uint32_t threads) {
    acquire(order, barrier);
    if (barrier && (!threads || threads >= block_threads())) acquire(order, 0);
}

// `pending` groups may still be under way. A wait for all also covers the copies that are in no group yet.
RACE_INLINE void wait_for_copies(Order *order, uint32_t pending) {
    uint32_t clock = copies_of(own_warp());
    Word groups = pending ? load_word(&order->clocks[clock]) : tick(order, clock);
    if (groups > pending) raise_to(&order->warps[own_warp()][clock], groups - pending);
}

// Whoever waits for the barrier has waited for the warp's copies so far.
RACE_INLINE void complete_copies_on(Order *order, uint32_t barrier) {
    uint32_t clock = copies_of(own_warp());
    raise_to(&order->barriers[barrier][clock], tick(order, clock));
    release(order, barrier);
}

// In a kernel that is only watched: all that the block has done so far may be ordered before what follows.
RACE_INLINE void tick_all(Order *order) {
    Lanes lanes = active_lanes();
    for (uint32_t warp = rank_among(lanes); warp * WARP < block_threads(); warp += count_of(lanes)) add_one(&order->clocks[warp]);
    converge(lanes);
}
