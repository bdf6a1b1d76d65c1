// Events. Their times come from the device's clock, which counts work and not seconds.
#include "driver.h"

typedef struct { Object *event; unsigned long long number; } Record;

int cuEventCreate(Handle *event, unsigned flags) {
    CALL(true);
    REQUIRE(event && flags <= 7, INVALID_VALUE);
    Object *made = *event = make(EVENT, current);
    made->flags = flags;
    return 0;
}

int cuEventDestroy_v2(Handle event) {
    CALL(false);
    return destroy(event, EVENT);
}

// By now the event may have been recorded again, or destroyed.
static bool run_record(void *data) {
    Record *work = data;
    if (work->event->kind == EVENT && work->event->event.record == work->number) work->event->event.microseconds = device_microseconds;
    return true;
}

int cuEventRecord(Handle event, Handle stream) {
    static unsigned long long records;
    CALL(true);
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    TRY(check_submission(stream));
    Object *object = event;
    if ((object->capture = capture_of(stream))) {
        object->last_node = ((Object *)stream)->last_node;
        return 0;
    }
    object->event.record = ++records;
    object->event.point = enqueue(stream, make_work(run_record, &(Record){object, records}, sizeof(Record)));
    wait_for_room(object->event.point);
    return 0;
}

// An event holds one point, so this runs all that it can at once, and leaves the event a queue that is stuck.
int cuCtxRecordEvent(Handle context, Handle event) {
    CALL(false);
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    TRY(refuse_in_capture(true));
    run_what_can_run();
    ((Object *)event)->event.point = unfinished_in(context);
    return 0;
}

// It waits for the record that the event holds now, and so for nothing if there is none.
int cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) {
    CALL(true);
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    REQUIRE(!flags, NOT_SUPPORTED);
    TRY(check_submission(stream));
    Object *object = event;
    if (object->capture || capture_of(stream)) return capture_wait(stream, object);
    wait_for_room(enqueue_wait(stream, object->event.point));
    return 0;
}

static int check_can_wait(Object *event) {
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    return event->capture ? invalidate(event->capture, CAPTURED_EVENT) : 0;
}

int cuEventQuery(Handle event) {
    CALL(true);
    TRY(check_can_wait(event));
    return poll_point(((Object *)event)->event.point) ? report_fault() : NOT_READY;
}

int cuEventSynchronize(Handle event) {
    CALL(true);
    TRY(check_can_wait(event));
    wait_for(((Object *)event)->event.point);
    return report_fault();
}

int cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
    CALL(true);
    Object *first = start, *last = end;
    TRY(check_can_wait(first) ?: check_can_wait(last));
    REQUIRE(first->event.record && last->event.record && !((first->flags | last->flags) & DISABLE_TIMING), INVALID_HANDLE);
    if (!poll_point(first->event.point) || !poll_point(last->event.point)) return NOT_READY;
    *milliseconds = (long long)(last->event.microseconds - first->event.microseconds) / 1000.0f;
    return 0;
}
