// What the parts of the simulated driver share.
//
// It copies the real driver's awkward habits: handles and addresses are reused at once, a small allocation stays usable
// after it is freed, a fault is sticky, a handle that a reset destroyed crashes, and a forked child gets only errors.
//
// Variables break it on request. SIM_BAD_COPY=N makes the Nth copy on the device scribble on a third buffer. SIM_OLD makes it an
// older driver that refuses what the opt-in checks need. SIM_CORE names the file that it passes off as its core dump.
#pragma once
#include "cuda_api.h"
#include "system.h"
#include <stdbool.h>

enum Kind { CONTEXT = 1, STREAM, EVENT, MODULE, FUNCTION, GRAPH, GRAPH_EXEC, ARRAY, TEXTURE, PHYSICAL };

typedef struct Object {
    enum Kind kind;  // 0 once destroyed
    bool crashes;
    struct Object *context, *parent;
    int references, device;
    bool capturing;
    const char *text;
    char name[128];
} Object;

// Set by the simulated CUPTI.
extern void (*sim_on_work)(const char *kernel, size_t bytes);

#pragma GCC visibility push(hidden)
extern _Thread_local Object *current;
int begin_call(bool needs_context);
void end_call(int *unused);
int fail(int status, const char *why, const char *function);
void fault(void);
bool is_doomed(void);
int wait_for_device(void);
bool can_write(Address pointer);
extern int captures;
extern bool capture_spoiled;
Object *make(enum Kind kind, Object *context);
bool is_live(Handle handle, enum Kind kind);
int destroy(Handle handle, enum Kind kind);
int check_stream(Handle stream);
void free_memory_of(Object *context);
#pragma GCC visibility pop

// Holds the driver's lock to the end of the function, and returns the errors that any call can.
#define CALL(needs_context)                                                \
    __attribute__((cleanup(end_call))) int refused = begin_call(needs_context); \
    if (refused) return refused
#define REQUIRE(condition, status) \
    if (!(condition)) return fail(status, #condition " does not hold", __func__)
#define TRY(call) \
    for (int status = (call); status;) return status
