// What the parts of the simulated driver share.
//
// It copies the real driver's awkward habits: handles and addresses are reused at once, a small allocation stays usable
// after it is freed, a fault is sticky, a handle that a reset destroyed crashes, and a forked child gets only errors.
//
// Streams defer their work: see driver_queue.c.
//
// Variables break it on request. SIM_BAD_COPY=N makes the Nth copy on the device scribble on a third buffer. SIM_OLD makes it an
// older driver that refuses what the opt-in checks need. SIM_CORE names the file that it passes off as its core dump. With
// SIM_LAZY_LOADING, a function is loaded when it is looked up, which waits for the device. With SIM_AMPERE, shared memory
// starts at offset 0. SIM_VERSION is the version that it claims, and SIM_FUTURE gives it functions that cutrace does not know.
// With SIM_GRACE, kernels may use ordinary host memory. SIM_SHOW_SCANS prints how many tensors each scan of --values has.
#pragma once
#include "cuda_api.h"
#include "system.h"
#include "tool.h"
#include <stdbool.h>

enum Kind { CONTEXT = 1, STREAM, EVENT, MODULE, FUNCTION, GRAPH, GRAPH_EXEC, ARRAY, TEXTURE, PHYSICAL, VARIABLE, GREEN_CONTEXT };
enum { PARAMETERS = 16 };

// The first `count` pieces of work that a queue was ever given. The null point is reached from the start.
typedef struct { struct Queue *queue; unsigned long long count; } Point;

// What a queue runs. It returns false if it is waiting for something, and is then tried again.
typedef bool Run(void *data);
typedef struct Work { struct Work *next; Run *run; size_t size; _Alignas(8) char data[]; } Work;

// A kernel's body returns as `Run` does.
typedef bool Kernel(const void *parameters, int device);

typedef struct Node {
    struct Object *graph;
    size_t index;
    Work *work;  // null in an empty node
    bool is_join;  // only stands for several dependencies of the next captured node
    size_t dependency_count, *dependencies;
    const struct Node *original;  // in an executable graph
} Node;

typedef struct Object {
    enum Kind kind;  // 0 once destroyed
    bool crashes;
    struct Object *context, *parent;
    int references, device;
    unsigned flags;
    // For a stream that is capturing or an event that was recorded on one: the graph, and the node that new work follows.
    struct Object *capture;
    Node *last_node;
    union {
        struct { unsigned long long record, microseconds; Point point; } event;
        struct { const char *text; char name[128]; Address address; } code;  // a module or a variable in it
        struct { char name[128]; Kernel *body; int count; struct { unsigned short offset, size; } parameters[PARAMETERS]; } function;
        struct { Node **nodes; size_t count, *order; struct Object *origin; const void *thread; bool is_invalid; } graph;
        struct { Address memory; } texture;
    };
} Object;

// Set by the simulated CUPTI.
extern void (*sim_on_work)(const char *kernel, size_t bytes);

#pragma GCC visibility push(hidden)
// driver_core.c
extern _Thread_local Object *current;
int begin_call(bool needs_context);
void end_call(int *unused);
void call_unlocked(void (*function)(void *), void *data);
int fail(int status, const char *why, const char *function);
void fault(void);
void fault_with(int error);
void fail_assertion(const char *function, unsigned line, unsigned threads);
bool is_doomed(void);
int report_fault(void);
Object *make(enum Kind kind, Object *context);
Object *next_object(Object *after, enum Kind kind);
bool is_live(Handle handle, enum Kind kind);
int destroy(Handle handle, enum Kind kind);

// driver_queue.c
extern unsigned long long device_microseconds;
Work *make_work(Run *run, const void *data, size_t size);
Point enqueue(Handle stream, Work *work);
Point enqueue_wait(Handle stream, Point point);
void wait_for_room(Point newest);
Point end_of(Handle stream);
bool is_next(Handle stream);
bool is_reached(Point point);
bool is_device_idle(void);
bool poll_point(Point point);
void wait_for(Point point);
void wait_for_context(Object *context);
void run_what_can_run(void);
Point unfinished_in(Object *context);
void disown_queue(Handle stream);

// driver_stream.c
int check_stream(Handle stream);
int check_submission(Handle stream);
int submit(Handle stream, Work *work);
int synchronize(Handle stream);

// driver_capture.c
bool is_any_capture(void);
Object *capture_of(Handle stream);
int invalidate(Object *graph, int status);
int check_captures_for(Handle stream);
int refuse_in_capture(bool even_if_relaxed);
void capture_work(Object *stream, Work *work);
int capture_wait(Handle stream, Object *event);

// driver_graph.c
Node *add_node(Object *graph, Work *work);
void add_edge(const Node *from, Node *to);
bool follows_all(const Node *last);
void destroy_graph(Object *graph);

// driver_launch.c, driver_kernels.c and driver_copy.c
int make_launch(Work **work, const KernelNode *launch);
Handle kernel_of(const Work *work);
void begin_launch(Work *work, bool is_node);
void show_step(const Step *step);
void show_access(Address address, unsigned size, unsigned flags, bool is_shared);
Kernel show_copy_to_tool;
Kernel *find_kernel(const char *name);
int make_memset(Work **work, const MemsetNode *memset);

// driver_scan.c
Kernel *find_scan(const char *name, unsigned short *parameter_bytes);

// driver_memory.c
int allocate_variable(Address *pointer, size_t size, Object *module);
void free_memory_of(Object *owner);
bool is_pageable(Address pointer);
int check_device(Address pointer, size_t size);
void *touch(Address pointer, size_t size, int device);
void corrupt_other_than(Address one, Address another);
#pragma GCC visibility pop

static inline bool is_legacy(Handle stream) { return !stream || stream == LEGACY_STREAM; }
static inline bool is_default(Handle stream) { return is_legacy(stream) || stream == PER_THREAD_STREAM; }

// Holds the driver's lock to the end of the function, and returns the errors that any call can.
#define CALL(needs_context)                                                \
    __attribute__((cleanup(end_call))) int refused = begin_call(needs_context); \
    if (refused) return refused
#define REQUIRE(condition, status) \
    if (!(condition)) return fail(status, #condition " does not hold", __func__)
#define TRY(call) \
    for (int status = (call); status;) return status
