// The race detector of `--races`.
//
// A table remembers, for each word of global and shared memory, its last write and two reads. An access races with one of those
// unless something orders the two. Within a block, race_order.h says what does. Between blocks nothing does.
//
// A kernel with a fence may also order its threads by flags, so it is only *watched*: an access can race until its warp next
// writes or synchronizes, since that may tell the others. Where even that cannot be seen, it can race only for a *moment*, for which
// the thread lingers before it.
//
// The table is a cache: words push each other out, which can hide a race. Each entry names its launch, so it is never cleared.
//
// shim/src/checks/races/layout.rs has the same structs.
#pragma once
#include "race_order.h"

enum { CELLS = 1 << 21, REGION_BITS = 18, THREAD_BITS = 10, BLOCK_BITS = 22, TRIES = 8 };
enum { RACE_REPORTS = 1 << 14, REPORTS_OF_LAUNCH = 256, PLACE_BITS = 16, RACE_PART = 4096 };

// The low bits of the address of a launch's data, which differ between the kernels of a graph.
enum Mark { NO_RACES = 2, WATCH_THREADS = 4, WATCH_BLOCKS = 8, SAMPLED = 16, MOMENTARY = 32, MARKS = 63 };
enum Kind { READ, WRITE, ATOMIC, COPY };
// What else a report says: several lanes made the second access together, the reading thread's number has all the bits of
// the writing one's, the memory is shared, and the kernel may order its threads by a flag.
enum Trait { BY_SEVERAL_LANES = 1, READER_COVERS_WRITER = 2, IN_SHARED = 4, WATCHED = 8 };

typedef struct {
    Word launch, address, pc[2];
    // Each has the block's number above the thread's.
    uint32_t who[2], kind[2];
    // The first two dimensions of the grid and of the block.
    uint32_t widths[4];
    uint32_t traits;
    // Its number, counted from 1. It is written last.
    uint32_t stamp;
} RaceReport;

// One for each context.
typedef struct {
    Pair writes[CELLS], reads[CELLS], other_reads[CELLS];
    Order orders[ORDERS];
    // The last launch that has reported each pair of instructions.
    Word reported_by[1 << PLACE_BITS];
    Word reports;
} History;
static_assert(sizeof(History) <= 139 << 20 && sizeof(RaceReport) == 72, "see layout.rs");

// What the patches get with each launch, `RACE_PART` bytes into its data.
typedef struct {
    History *history;
    // A ring in the host's memory.
    RaceReport *ring;
    Word number, reports;
} RaceLaunch;

typedef struct { RaceLaunch *launch; History *history; RaceReport *ring; Word number; } RaceBegin;

RACE_INLINE void begin_races(const RaceBegin *given) {
    RaceLaunch launch = {given->history, given->ring, given->number, 0};
    *given->launch = launch;
}

// An entry of the table is a `Pair`. `low` has the tag of the launch and the region, the instruction, and a hash of the value.
// `high` has the block and the thread, the time on the thread's clock, and flags.
enum { VALUE_BITS = 8, PC_BITS = 18, TAG_SHIFT = VALUE_BITS + PC_BITS, FLAG_BITS = 5, TIME_BITS = 27, INSTRUCTION_BYTES = 16 };
// `AGREED` is on a write whose value several threads have stored, and on a read of that value. `UPDATED` is on an atomic
// update, which takes the place of the second read.
enum Flag { USED = 1, AGREED = 2, ASYNCHRONOUS = 4, NARROW = 8, UPDATED = 16 };
#define LOW_BITS(value, bits) ((uint32_t)(value) & ((1u << (bits)) - 1))
#define SHARED_SPACE (1ull << 50)

RACE_INLINE uint32_t who_of(Pair use) { return use.high >> 32; }
RACE_INLINE uint32_t value_of(Pair use) { return LOW_BITS(use.low, VALUE_BITS); }
RACE_INLINE bool is_same_word(Pair use, Pair own) { return !((use.low ^ own.low) >> TAG_SHIFT) && (use.high & USED) && use.high != LOCKED; }

// 0 for the same thread, 1 for the same warp, 2 for the same block, and otherwise 3.
RACE_INLINE uint32_t distance(Pair one, Pair other) {
    uint32_t differing = who_of(one) ^ who_of(other);
    return (differing != 0) + (differing >= WARP) + (differing >= 1 << THREAD_BITS);
}

RACE_INLINE Word mix(Word value) {
    value *= 0x9e3779b97f4a7c15ull;
    return (value ^ value >> 32) * 0xd6e8feb86659fd93ull;
}

RACE_INLINE RaceLaunch *race_launch(Word data) { return (RaceLaunch *)((data & ~(Word)MARKS) + RACE_PART); }
RACE_INLINE bool is_checked(Word data) { return data && !(data & NO_RACES); }
// The kernels of a graph share their launch's number.
RACE_INLINE Word key_of(Word data) { return mix(mix(race_launch(data)->number) + own_grid()); }
RACE_INLINE Order *order_of(Word data, uint32_t block) { return &race_launch(data)->history->orders[((key_of(data) >> 40) + block) % ORDERS]; }
// The block's order, if its synchronization is followed.
RACE_INLINE Order *modelled_order(Word data) { return is_checked(data) && !(data & WATCH_THREADS) ? order_of(data, own_block()) : 0; }
// The block's order, if its accesses are watched for more than a moment.
RACE_INLINE Order *watched_order(Word data) {
    return is_checked(data) && (data & (WATCH_THREADS | MOMENTARY)) == WATCH_THREADS ? order_of(data, own_block()) : 0;
}

// An entry has only the low bits of its time, which is at most that of its clock.
RACE_INLINE bool is_since(Pair use, Word time, const Word *clock) {
    uint32_t later_by = LOW_BITS((use.high >> FLAG_BITS) - time, TIME_BITS);
    return !later_by || (later_by >> (TIME_BITS - 1) == 0 && later_by <= load_word(clock) - time);
}

// Whether `use` is of the same word as `own`, and nothing orders it before.
RACE_INLINE bool is_unordered(Word data, Pair use, Pair own) {
    uint32_t apart = distance(use, own), warp = LOW_BITS(who_of(use), THREAD_BITS) / WARP;
    bool is_copy = use.high & ASYNCHRONOUS;
    if (!is_same_word(use, own) || (!apart && !is_copy)) return false;
    if (apart == 3 && !(data & WATCH_BLOCKS)) return true;
    Order *order = order_of(data, who_of(use) >> THREAD_BITS);
    uint32_t clock = is_copy ? copies_of(warp) : warp;
    if (data & WATCH_THREADS) return !LOW_BITS((use.high >> FLAG_BITS) - load_word(&order->clocks[clock]), TIME_BITS);
    if (!is_since(use, load_word(&order->warps[own_warp()][clock]), &order->clocks[clock])) return false;
    for (uint32_t bit = highest_bit((who_of(use) ^ who_of(own)) | 1); !is_copy && bit < LANE_BITS - 1; bit++)
        if (!is_since(use, load_word(&order->lanes[warp][bit]), &order->clocks[clock])) return false;
    return true;
}

RACE_INLINE void report_race(Word data, Word pc, Word address, Pair first, enum Kind first_kind, Pair own, enum Kind kind, uint32_t traits) {
    RaceLaunch *launch = race_launch(data);
    uint32_t reader = who_of(kind == READ ? own : first), writer = who_of(kind == READ ? first : own);
    if ((kind == READ || first_kind == READ) && (reader & writer) == writer) traits |= READER_COVERS_WRITER;
    int32_t back = (int32_t)((LOW_BITS(own.low >> VALUE_BITS, PC_BITS) - LOW_BITS(first.low >> VALUE_BITS, PC_BITS)) << (32 - PC_BITS)) >> (32 - PC_BITS);
    Word *reported_by = &launch->history->reported_by[mix(mix(pc + traits) + back * 4 + distance(first, own)) >> (64 - PLACE_BITS)];
    if (load_word(reported_by) >= launch->number || fetch_max(reported_by, launch->number) >= launch->number) return;
    if (add_one(&launch->reports) >= REPORTS_OF_LAUNCH) return;
    uint32_t number = add_one(&launch->history->reports);
    volatile RaceReport *slot = &launch->ring[number % RACE_REPORTS];
    slot->stamp = 0;
    slot->launch = launch->number;
    slot->address = address & SHARED_SPACE ? LOW_BITS(address, REGION_BITS) : address;
    slot->pc[0] = pc - (int64_t)back * INSTRUCTION_BYTES, slot->pc[1] = pc;
    slot->who[0] = who_of(first), slot->who[1] = who_of(own);
    slot->kind[0] = first.high & ASYNCHRONOUS ? COPY : first_kind, slot->kind[1] = kind;
    slot->traits = traits | (address & SHARED_SPACE ? IN_SHARED : 0) | (data & WATCH_THREADS ? WATCHED : 0);
    store_widths(slot->widths);
    publish();
    slot->stamp = number + 1;
}

// Two reads are kept, as far apart as can be, so that any writer differs from one of them.
RACE_INLINE void remember_read(Word data, Pair *cell, Pair first, Pair own) {
    for (int tries = 0; tries < TRIES && !is_unordered(data, first, own); tries++)
        if ((first.high == own.high && is_same_word(first, own)) || replace_pair(cell, &first, own)) return;
    Pair second = load_pair(cell + CELLS);
    if (distance(second, first) < distance(own, first) || (second.high != own.high && !is_unordered(data, second, own)) || !is_same_word(second, own))
        store_pair(cell + CELLS, own);
}

// Each access is entered before it looks at the others, so that of two at the same time, one sees the other.
RACE_INLINE void check_word(Word data, Word pc, Word address, enum Kind kind, Pair own, uint32_t traits) {
    Word key = key_of(data), region = address >> REGION_BITS;
    uint32_t within = LOW_BITS(address, REGION_BITS) / 4 + (address % 4 << (REGION_BITS - 2));
    Pair *cell = &race_launch(data)->history->writes[(within + (mix(region ^ key) >> 40) * 8) % CELLS];
    own.low |= (region + (key >> TAG_SHIFT)) << TAG_SHIFT;
    Pair other = load_pair(cell);
    enum Kind other_kind = WRITE;
    if (kind == READ) {
        Pair first = load_pair(cell + CELLS);
        Pair update = address & SHARED_SPACE ? load_pair(cell + 2 * CELLS) : first;
        if (is_same_word(other, own) && (other.high & AGREED)) own.low |= value_of(other), own.high |= AGREED;
        remember_read(data, cell + CELLS, first, own);
        other = load_pair(cell);
        if ((other.high & AGREED) || !is_unordered(data, other, own)) {
            if (!(update.high & UPDATED) || !is_unordered(data, update, own)) return;
            other = update, other_kind = ATOMIC;
        }
    } else if (kind == ATOMIC) {
        if (own.high & UPDATED) store_pair(cell + 2 * CELLS, own);
        // An atomic on one or two bytes is made of atomics on the whole word around them.
        if ((other.high & NARROW) || !is_unordered(data, other, own)) return;
    } else {
        for (int tries = 0;; tries++) {
            bool races = is_unordered(data, other, own), is_alike = is_same_word(other, own) && value_of(other) == value_of(own);
            bool agrees = is_alike && (races || (other.high & AGREED) || (data & WATCH_THREADS));
            if (races && !agrees) break;
            if (tries == TRIES || (agrees && (other.high & AGREED) && !(data & WATCH_THREADS))) return;
            Pair next = {own.low, own.high | (agrees || (traits & BY_SEVERAL_LANES) ? AGREED : 0)};
            if (!replace_pair(cell, &other, next)) continue;
            if (agrees) return;
            Pair first = load_pair(cell + CELLS), second = load_pair(cell + 2 * CELLS);
            bool found = false;
            for (int turn = 0; turn < 2; turn++) {
                Pair read = turn ? second : first;
                bool is_harmless = (read.high & UPDATED) || ((read.high & AGREED) && value_of(read) == value_of(own));
                if (!is_harmless && (!found || distance(read, own) > distance(other, own)) && is_unordered(data, read, own)) other = read, found = true;
            }
            if (!found) return;
            other_kind = READ;
            break;
        }
    }
    report_race(data, pc, address, other, other_kind, own, kind, traits);
}

// `values` has the words of a write. Those of a copy are unknown, so `detail` has its source instead. For a read,
// `detail` has a bit for each byte that the kernel uses. A write of no bytes only counts as a flag.
RACE_OUTLINE void check_access(Word data, Word pc, Word address, uint32_t size, enum Kind kind, const void *values, uint32_t detail) {
    Word block = own_block();
    if ((kind == WRITE || kind == ATOMIC) && watched_order(data)) tick(watched_order(data), own_warp());
    if (block >> BLOCK_BITS) return;
    Lanes lanes = active_lanes();
    Order *order = order_of(data, block);
    uint32_t time = LOW_BITS(load_word(&order->clocks[kind == COPY ? copies_of(own_warp()) : own_warp()]), TIME_BITS);
    uint32_t flags = USED | (kind == COPY ? ASYNCHRONOUS : 0) | (size < 4 ? NARROW : 0);
    // A load may meet atomics in the loop around an `atomicCAS`, or to spare one. A warp that has loaded nothing yet does neither.
    if ((address & SHARED_SPACE) && !(data & WATCH_THREADS)) {
        Word *loaded_in = &order->loaded_in[own_warp()], number = race_launch(data)->number;
        if (kind == READ && !rank_among(lanes)) raise_to(loaded_in, number);
        if (kind == ATOMIC && load_word(loaded_in) < number) flags |= UPDATED;
    }
    Word high = (block << THREAD_BITS | own_thread()) << 32 | time << FLAG_BITS | flags;
    if (address & SHARED_SPACE) address |= block << REGION_BITS;
    for (uint32_t at = 0; at < size; at += data & SAMPLED ? size : 4) {
        uint32_t value = kind == COPY ? detail : 0;
        if (kind == WRITE) value = size == 1 ? *(const uint8_t *)values : size == 2 ? *(const uint16_t *)values : ((const uint32_t *)values)[at / 4];
        // Two lanes stand for all that do the same.
        Lanes alike = lanes_alike(lanes, (uint32_t)address + value * 0x9e3779b9u);
        uint32_t hash = kind == READ ? 0 : mix(value + race_launch(data)->number) >> (64 - VALUE_BITS);
        Pair own = {LOW_BITS(pc / INSTRUCTION_BYTES, PC_BITS) << VALUE_BITS | hash, high};
        if (rank_among(alike) < 2 && (kind != READ || detail >> at & 1))
            check_word(data, pc, address + at, kind, own, count_of(alike) > 1 ? BY_SEVERAL_LANES : 0);
    }
    converge(lanes);
    if (data & MOMENTARY) {
        if (!(data & SAMPLED)) linger();
        tick(order, own_warp());
    }
}
