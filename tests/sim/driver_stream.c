// Streams, with their host functions and their waits and writes of a value.
#include "driver.h"
#include <stdlib.h>

int check_stream(Handle stream) {
    REQUIRE(is_default(stream) || is_live(stream, STREAM), INVALID_HANDLE);
    return 0;
}

int check_submission(Handle stream) { return check_stream(stream) ?: check_captures_for(stream); }

// Queues or captures `work`, which it takes over.
int submit(Handle stream, Work *work) {
    int status = check_submission(stream);
    if (status) free(work);
    else if (capture_of(stream)) capture_work(stream, work);
    else wait_for_room(enqueue(stream, work));
    return status;
}

static int check_can_wait(Handle stream) {
    TRY(check_submission(stream));
    return capture_of(stream) ? invalidate(capture_of(stream), CAPTURE_UNSUPPORTED) : 0;
}

int synchronize(Handle stream) {
    TRY(check_can_wait(stream));
    wait_for(end_of(stream));
    return report_fault();
}

int cuStreamCreate(Handle *stream, unsigned flags) {
    CALL(true);
    REQUIRE(stream && flags <= NON_BLOCKING, INVALID_VALUE);
    Object *made = *stream = make(STREAM, current);
    made->flags = flags;
    return 0;
}

int cuStreamGetFlags(Handle stream, unsigned *flags) {
    CALL(false);
    REQUIRE(is_live(stream, STREAM), INVALID_HANDLE);
    *flags = ((Object *)stream)->flags;
    return 0;
}

int cuStreamDestroy_v2(Handle stream) {
    CALL(false);
    TRY(destroy(stream, STREAM));
    disown_queue(stream);
    return 0;
}

int cuStreamSynchronize(Handle stream) {
    CALL(true);
    return synchronize(stream);
}

int cuStreamQuery(Handle stream) {
    // Without the lock, so that a benchmark's threads do not meet here.
    if (is_device_idle() && !is_any_capture() && !is_doomed()) return check_stream(stream);
    CALL(true);
    TRY(check_can_wait(stream));
    return poll_point(end_of(stream)) ? report_fault() : NOT_READY;
}

typedef struct { Address address; unsigned value, condition; int device; } Value;

static bool run_write_value(void *data) {
    Value *work = data;
    unsigned *word = touch(work->address, sizeof *word, work->device);
    if (word) __atomic_store_n(word, work->value, __ATOMIC_RELEASE);
    return true;
}

static bool run_wait_value(void *data) {
    Value *work = data;
    unsigned *word = touch(work->address, sizeof *word, work->device);
    int ahead = word ? __atomic_load_n(word, __ATOMIC_ACQUIRE) - work->value : 0;
    return work->condition == WAIT_EQUAL ? ahead == 0 : ahead >= 0;
}

int cuStreamWriteValue32_v2(Handle stream, Address address, unsigned value, unsigned flags) {
    CALL(true);
    REQUIRE(!flags && !getenv("SIM_OLD"), NOT_SUPPORTED);
    return submit(stream, make_work(run_write_value, &(Value){address, value, 0, current->device}, sizeof(Value)));
}

int cuStreamWaitValue32_v2(Handle stream, Address address, unsigned value, unsigned flags) {
    CALL(true);
    REQUIRE(flags <= WAIT_EQUAL && !getenv("SIM_OLD"), NOT_SUPPORTED);
    return submit(stream, make_work(run_wait_value, &(Value){address, value, flags, current->device}, sizeof(Value)));
}

typedef struct { void (*function)(void *); void *data; } HostFunction;

static bool run_host_function(void *data) {
    HostFunction *work = data;
    call_unlocked(work->function, work->data);
    return true;
}

static int submit_unless_next(Handle stream, HostFunction work, bool *runs_now) {
    CALL(true);
    TRY(check_submission(stream));
    *runs_now = !capture_of(stream) && !is_doomed() && is_next(stream);
    return *runs_now ? 0 : submit(stream, make_work(run_host_function, &work, sizeof work));
}

// With nothing ahead of it, the function runs inside the call, which lets a test stop, fork or crash in the middle of one.
int cuLaunchHostFunc(Handle stream, void (*function)(void *), void *data) {
    bool runs_now = false;
    TRY(submit_unless_next(stream, (HostFunction){function, data}, &runs_now));
    if (runs_now) function(data);
    return 0;
}
