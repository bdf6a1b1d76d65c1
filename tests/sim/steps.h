// A kernel of many threads, given as the instructions that they run, in the order in which they do.
#pragma once

// The Sanitizer API's numbers.
enum StepKind { GLOBAL_STEP = 3, SHARED_STEP = 4, ARRIVAL_STEP = 6, SYNC_WARP_STEP = 7, COPY_STEP = 14, WAIT_STEP = 16, RELEASE_STEP = 29 };
enum { LOADS = 1, STORES = 2, HAS_SCOPE = 0x80 };

typedef struct {
    unsigned block, thread;
    enum StepKind kind;
    // From the kernel's start to the instruction.
    unsigned offset;
    // Each access is of four bytes. For a barrier this is its number, and for a wait the groups that may be pending.
    unsigned long long address;
    unsigned flags, value;
} Step;
