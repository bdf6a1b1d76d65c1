// The GPU of shim/device/race_machine.h, on the host. Each lane runs by itself.
//
// Whoever includes the detector says which thread is running, and may switch to another at each operation on memory.
#pragma once

typedef struct { Word grid; uint32_t blocks, threads, block, thread; } Running;
static Running running;
static void may_switch(void);

RACE_INLINE uint32_t own_thread(void) { return running.thread; }
RACE_INLINE Word own_block(void) { return running.block; }
RACE_INLINE Word own_grid(void) { return running.grid; }
RACE_INLINE uint32_t block_threads(void) { return running.threads; }
RACE_INLINE Word grid_blocks(void) { return running.blocks; }
RACE_INLINE void store_widths(volatile uint32_t *to) { to[0] = running.blocks, to[1] = 1, to[2] = running.threads, to[3] = 1; }

RACE_INLINE Lanes active_lanes(void) { return 1; }
RACE_INLINE Lanes lanes_alike(Lanes lanes, uint32_t value) { return (void)value, lanes; }
RACE_INLINE uint32_t count_of(Lanes lanes) { return __builtin_popcount(lanes); }
RACE_INLINE uint32_t highest_bit(uint32_t bits) { return 31 - __builtin_clz(bits); }
RACE_INLINE uint32_t rank_among(Lanes lanes) { return count_of(lanes) - 1; }
RACE_INLINE Word from_first(Lanes lanes, Word value) { return (void)lanes, value; }
RACE_INLINE void converge(Lanes lanes) { (void)lanes; }
RACE_INLINE bool is_on_stack(const void *pointer) { return pointer; }
RACE_INLINE void publish(void) { __sync_synchronize(); }

RACE_INLINE void linger(void) {
    for (int turn = 0; turn < 8; turn++) may_switch();
}

RACE_INLINE Word load_word(const Word *place) { return may_switch(), *place; }
RACE_INLINE Word add_one(Word *place) { return may_switch(), (*place)++; }
RACE_INLINE Pair load_pair(const Pair *place) { return may_switch(), *place; }
RACE_INLINE void store_pair(Pair *place, Pair pair) { may_switch(), *place = pair; }

RACE_INLINE Word fetch_max(Word *place, Word value) {
    Word old = load_word(place);
    *place = old > value ? old : value;
    return old;
}

RACE_INLINE void raise_to(Word *place, Word value) { fetch_max(place, value); }

RACE_INLINE bool replace_pair(Pair *place, Pair *expected, Pair pair) {
    Pair old = load_pair(place);
    if (old.low != expected->low || old.high != expected->high) return *expected = old, false;
    return *place = pair, true;
}
