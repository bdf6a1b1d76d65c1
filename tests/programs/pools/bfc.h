// What the stand-in for XLA's allocator offers the programs that load it.
#pragma once
#ifdef __cplusplus
extern "C" {
#endif
#include "../support.h"
#ifdef __cplusplus
}
#endif

enum { DEVICE_POOL = 1, PAGEABLE_POOL = 2, PINNED_POOL = 3 };

typedef struct {
    void *(*allocate)(int pool, size_t size);
    void (*deallocate)(int pool, void *block);
    // Both queue a kernel on the framework's own stream. `replay` also clears the block's second word, and makes a new graph
    // only when the address has changed.
    void (*launch)(void *block);
    void (*replay)(void *block);
    // How many replays have finished, as counted by a host function.
    const int *finished;
} Framework;
