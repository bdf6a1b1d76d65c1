// Runs small kernels through the race detector's own code, under many random schedules that switch threads at each of the
// detector's operations on memory. For each kernel, prints under how many schedules its racy form and its lawful form drew a report.
//
// A warp has only its lanes 0 and 2 here, and barriers block as the hardware's do.
#include "../../../shim/device/race_patches.h"
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { BLOCKS = 2, WARPS_IN_BLOCK = 4, LANES = 2, IN_BLOCK = WARPS_IN_BLOCK * LANES, ALL = BLOCKS * IN_BLOCK, SCHEDULES = 40 };

typedef struct { int arrived, phase; } Barrier;
static struct { Barrier named[NAMED_BARRIERS], warps[WARPS_IN_BLOCK], mbarrier; } blocks[BLOCKS];
static struct { ucontext_t context; bool has_ended; char stack[1 << 14]; } threads[ALL];
static ucontext_t scheduler;
static int current, patience, flag;
static Word data;
static bool is_lawful;
static void (*kernel)(int me);

static void yield(void) { swapcontext(&threads[current].context, &scheduler); }

static void may_switch(void) {
    if (rand() % patience == 0) yield();
}

#define PC (16ull * __LINE__)
#define GLOBAL(word) (0x7f0000000000 + 4 * (word))
#define LOAD(word) races_shared(data, PC, 4 * (word), 4, API_READ, 0)
#define STORE(word, value) races_shared(data, PC, 4 * (word), 4, API_WRITE, &(int){value})
#define ADD(word) races_shared(data, PC, 4 * (word), 4, API_READ | API_WRITE, 0)
#define LOAD_GLOBAL(word) races_global(data, PC, GLOBAL(word), 4, API_READ, 0)
#define STORE_GLOBAL(word, value) races_global(data, PC, GLOBAL(word), 4, API_WRITE, &(int){value})
#define COPY_TO(word, source) races_copy(data, PC, GLOBAL(source), 4 * (word), 4)
#define BLOCK (blocks[running.block])
#define OPPOSITE (IN_BLOCK - 1 - me)

// Returns the phase that the arrival belongs to.
static int arrive(Barrier *barrier, int count) {
    int phase = barrier->phase;
    if (++barrier->arrived == count) barrier->arrived = 0, barrier->phase++;
    return phase;
}

static void wait_for(Barrier *barrier, int phase) {
    while (barrier->phase == phase) yield();
}

static int bar_arrive(int number, int count) { return races_arrive(data, number), arrive(&BLOCK.named[number], count); }

static void bar_sync(int number, int count) {
    wait_for(&BLOCK.named[number], bar_arrive(number, count));
    races_leave(data, number, count / LANES * WARP);
}

static void sync_threads(void) { bar_sync(0, IN_BLOCK); }

static void sync_warp(void) {
    Barrier *warp = &BLOCK.warps[own_warp()];
    races_warp(data, ALL_LANES);
    wait_for(warp, arrive(warp, LANES));
}

static int mbarrier_arrive(void) { return races_mbarrier(data, 0x800, 2), arrive(&BLOCK.mbarrier, IN_BLOCK); }
static void mbarrier_wait(int phase) { wait_for(&BLOCK.mbarrier, phase), races_mbarrier(data, 0x800, MBARRIER_WAIT); }

// Unless it is only watched, the tile gets the same values each time, so that the numbers would come out right.
static void refilled_tile(int me) {
    for (int round = 0; round < 3; round++) {
        STORE(me, data & WATCH_THREADS ? round : 1);
        sync_threads();
        LOAD(OPPOSITE);
        if (is_lawful) sync_threads();
    }
}

static void all_read_then_one_writes(int me) {
    LOAD(0);
    if (is_lawful) sync_threads();
    if (me == 0) STORE(0, 1);
}

static void neighbouring_lanes(int me) {
    STORE(me, me);
    if (is_lawful) sync_warp();
    LOAD(me ^ 1);
}

static void warp_barrier_for_a_block(int me) {
    STORE(me, me);
    sync_warp();
    LOAD(me ^ (is_lawful ? 1 : LANES));
}

static void mask_too_small(int me) {
    Barrier *warp = &BLOCK.warps[own_warp()];
    STORE(me, me);
    races_warp(data, is_lawful ? 0xf : 3 << 2 * (me % LANES));
    wait_for(warp, arrive(warp, LANES));
    LOAD(me ^ 1);
    wait_for(warp, arrive(warp, LANES));
}

static void named_barriers(int me) {
    STORE(me, me);
    bar_sync(1 + me / (2 * LANES), 2 * LANES);
    LOAD(me ^ (is_lawful ? LANES : 2 * LANES));
}

// The first warp's word reaches the third through the second, which never touches it.
static void chain_of_barriers(int me) {
    int warp = me / LANES;
    if (me == 0) STORE(0, 1);
    if (warp == 0) bar_arrive(1, 2 * LANES);
    if (warp == 1 && is_lawful) bar_sync(1, 2 * LANES);
    if (warp == 1) bar_arrive(2, 2 * LANES);
    if (warp == 2) bar_sync(2, 2 * LANES), LOAD(0);
}

static void split_barrier(int me) {
    for (int round = 0; round < 2; round++) {
        STORE(me, round);
        int phase = mbarrier_arrive();
        if (!is_lawful) LOAD(OPPOSITE);
        mbarrier_wait(phase);
        if (is_lawful) LOAD(OPPOSITE);
        mbarrier_wait(mbarrier_arrive());
    }
}

// The hardware counts a thread that has exited as arrived.
static void writers_exit(int me) {
    STORE(me, me);
    if (me >= IN_BLOCK / 2) return races_exit(data), (void)arrive(&BLOCK.named[0], IN_BLOCK);
    if (is_lawful) {
        wait_for(&BLOCK.named[0], arrive(&BLOCK.named[0], IN_BLOCK));
        races_leave(data, 3, 0);
    }
    LOAD(OPPOSITE);
}

static void pipeline(int me) {
    for (int stage = 0; stage < 6; stage++) {
        if (stage >= 2) races_wait(data, is_lawful ? 1 : 2), sync_threads();
        COPY_TO(stage % 3 * IN_BLOCK + me, stage * IN_BLOCK + me);
        races_commit(data);
        if (stage >= 2) LOAD((stage - 2) % 3 * IN_BLOCK + OPPOSITE);
    }
}

static void own_copy(int me) {
    COPY_TO(me, me);
    if (is_lawful) races_wait(data, 0);
    LOAD(me);
}

// One thread waits for the copy, and the block's barrier passes that on.
static void bulk_copy(int me) {
    if (me == 0) races_bulk_load(data, PC, GLOBAL(0), 0, 0x800, IN_BLOCK);
    sync_threads();
    if (me == 2 && is_lawful) races_mbarrier(data, 0x800, MBARRIER_WAIT);
    sync_threads();
    LOAD(4 * me);
}

static void same_value(int me) {
    STORE(0, is_lawful ? 5 : me);
    LOAD(0);
    STORE(0, 5);
}

static void zeroed_counter(int me) {
    if (me == 0) STORE(0, 0);
    if (me == 0 || is_lawful) bar_sync(0, is_lawful ? IN_BLOCK : 1);
    else while (!BLOCK.named[0].phase) yield();
    ADD(0);
}

// The lawful form has a barrier, and the loop around a compare-and-swap, whose loads meet atomics.
static void counter_read_early(int me) {
    ADD(0);
    if (is_lawful) sync_threads();
    LOAD(0);
    if (is_lawful) LOAD(1 + me % 2), ADD(1 + me % 2), LOAD(1 + me % 2);
}

// Both threads store the same sum, and one addition is lost.
static void two_blocks_count(int me) {
    int word = is_lawful ? running.block : 0;
    if (me == 0) LOAD_GLOBAL(word), STORE_GLOBAL(word, 1);
}

static void shift_in_place(int me) {
    LOAD_GLOBAL((is_lawful ? ALL : 0) + (current + IN_BLOCK) % ALL);
    STORE_GLOBAL(current, me);
}

// The flag has a fence, so this kernel is only watched.
static void flag_between_blocks(int me) {
    while (is_lawful && flag != current) yield();
    LOAD_GLOBAL(0);
    STORE_GLOBAL(0, me + 100 * running.block);
    races_global(data, PC, GLOBAL(1), 4, API_WRITE | API_SCOPES, &flag);
    flag++;
}

static void run_thread(void) {
    kernel(current % IN_BLOCK);
    races_exit(data);
    threads[current].has_ended = true;
}

// Nothing is cleared between launches.
static bool draws_report(Word marks) {
    static History history;
    static RaceReport ring[RACE_REPORTS];
    static _Alignas(64) char launch_data[RACE_PART + sizeof(RaceLaunch)];
    static Word launches;
    data = (Word)launch_data | marks;
    begin_races(&(RaceBegin){race_launch(data), &history, ring, ++launches});
    for (int at = 0; at < BLOCKS; at++) blocks[at] = (__typeof__(blocks[0])){0};
    for (int at = 0; at < ALL; at++) {
        getcontext(&threads[at].context);
        threads[at].context.uc_stack = (stack_t){.ss_sp = threads[at].stack, .ss_size = sizeof threads[at].stack};
        threads[at].context.uc_link = &scheduler, threads[at].has_ended = false;
        makecontext(&threads[at].context, run_thread, 0);
    }
    flag = 0, patience = 1 << launches % 5;
    for (int left = ALL; left;) {
        if (threads[current = rand() % ALL].has_ended) continue;
        uint32_t me = current % IN_BLOCK;
        running = (Running){7, BLOCKS, WARPS_IN_BLOCK * WARP, current / IN_BLOCK, me / LANES * WARP + 2 * (me % LANES)};
        swapcontext(&scheduler, &threads[current].context);
        left -= threads[current].has_ended;
    }
    return race_launch(data)->reports;
}

static void try(const char *name, void (*body)(int), Word marks) {
    int reported[2] = {0};
    kernel = body;
    for (int schedule = 0; schedule < 2 * SCHEDULES; schedule++) is_lawful = schedule % 2, reported[is_lawful] += draws_report(marks);
    printf("%s%s %d %d %d\n", name, marks & MOMENTARY ? "(momentary)" : marks ? "(watched)" : "", SCHEDULES, reported[0], reported[1]);
}

int main(void) {
#define TRY(name, marks) try(#name, name, marks)
    TRY(refilled_tile, 0), TRY(all_read_then_one_writes, 0), TRY(neighbouring_lanes, 0), TRY(warp_barrier_for_a_block, 0);
    TRY(named_barriers, 0), TRY(chain_of_barriers, 0), TRY(split_barrier, 0), TRY(writers_exit, 0), TRY(pipeline, 0);
    TRY(own_copy, 0), TRY(bulk_copy, 0), TRY(same_value, 0), TRY(zeroed_counter, 0), TRY(two_blocks_count, 0), TRY(shift_in_place, 0);
    TRY(mask_too_small, 0), TRY(counter_read_early, 0);
    for (Word watched = WATCH_THREADS; watched <= (WATCH_THREADS | MOMENTARY); watched += MOMENTARY) {
        TRY(flag_between_blocks, watched | WATCH_BLOCKS), TRY(same_value, watched), TRY(refilled_tile, watched);
        TRY(shift_in_place, watched), TRY(writers_exit, watched), TRY(split_barrier, watched);
    }
}
