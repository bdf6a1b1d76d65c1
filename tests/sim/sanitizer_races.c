// The patches of `--races` in the simulated Sanitizer API. They are cutrace's own, compiled for the host.
#include "../../shim/device/race_patches.h"
#include "sanitizer_races.h"
#include <string.h>

__asm__(".section .rodata\nRACE_SOURCE: .incbin \"../../shim/device/race.cu\"\n.byte 0\n.previous");
extern const char RACE_SOURCE[];

// The shim tells releases apart by the names of their classes.
const char sim_barrier_class[] = "MemcpyAsyncBarrierGenerator";
#ifdef OLDER
enum { KNOWN_FLAGS = LOADS | STORES };
#else
enum { KNOWN_FLAGS = LOADS | STORES | HAS_SCOPE };
#endif

// Each step runs to its end before the next begins.
static void may_switch(void) {}

bool has_race_patch(const char *function) {
    const char *theirs = strstr(function, "_and_");
    return !theirs || strstr(RACE_SOURCE, theirs + strlen("_and_"));
}

bool run_races_begin(const void *parameters, int device) {
    (void)device;
    begin_races(parameters);
    return true;
}

void run_race_patch(const Instrumented *kernel, unsigned long long pc, const Step *step) {
    const unsigned *shape = kernel->shape;
    running = (Running){kernel->grid_id, shape[0] * shape[1] * shape[2], shape[3] * shape[4] * shape[5], step->block, step->thread};
    unsigned flags = step->flags & KNOWN_FLAGS;
    const void *value = flags & STORES ? &step->value : 0;
    switch (step->kind) {
    case GLOBAL_STEP: return races_global(kernel->data, pc, step->address, 4, flags, value);
    case SHARED_STEP: return races_shared(kernel->data, pc, step->address, 4, flags, value);
    case ARRIVAL_STEP: return races_arrive(kernel->data, step->address);
    case RELEASE_STEP: return races_leave(kernel->data, step->address, 0);
    case SYNC_WARP_STEP: return races_warp(kernel->data, ALL_LANES);
    case COPY_STEP: return races_copy(kernel->data, pc, step->value, step->address, 4);
    case WAIT_STEP: return races_wait(kernel->data, step->address);
    }
}
