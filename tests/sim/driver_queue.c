// The device: a queue for each stream that has work, and when that work runs.
//
// It is the slowest device that CUDA allows. Work runs only when the host needs it to, on the thread that waits, and a wait
// runs only what it is ordered after. So a missing dependency gives the wrong answer on every run. Other streams move
// when the wait is otherwise stuck, and if none can, the wait spins for ever as the real one does.
//
// A host that watches memory and makes no call sees no progress.
#include "driver.h"
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUES = 256, QUEUE_DEPTH = 1024, MICROSECONDS_FOR_WORK = 5 };

// Any stream can take over an empty queue. The counts only grow, so old points stay reached.
typedef struct Queue {
    Object *context;
    const void *owner;
    bool is_blocking, is_running;
    Work *first, *last;
    unsigned long long issued, done;
    // These spare a blocking stream and the legacy stream from waiting for the same work twice.
    Point follows_legacy;
    unsigned long long followed_by_legacy;
} Queue;

unsigned long long device_microseconds;
static Queue queues[QUEUES], *never_used = queues;
static size_t pending;

Work *make_work(Run *run, const void *data, size_t size) {
    Work *work = malloc(sizeof *work + size);
    if (!work) abort();
    *work = (Work){.run = run, .size = size};
    if (data) memcpy(work->data, data, size);
    return work;
}

bool is_reached(Point point) { return !point.queue || point.queue->done >= point.count; }
bool is_device_idle(void) { return !__atomic_load_n(&pending, __ATOMIC_RELAXED); }
static Point end_of_queue(Queue *queue) { return (Point){queue, queue ? queue->issued : 0}; }

// Runs a queue's first piece of work, if it can. After a fault, work is dropped.
static bool step(Queue *queue) {
    Work *work = queue->first;
    if (!work || queue->is_running) return false;
    // A host function lets go of the lock.
    queue->is_running = true;
    bool has_finished = is_doomed() || work->run(work->data);
    queue->is_running = false;
    if (!has_finished) return false;
    queue->first = work->next;
    queue->done++;
    device_microseconds += MICROSECONDS_FOR_WORK;
    __atomic_store_n(&pending, pending - 1, __ATOMIC_RELAXED);
    free(work);
    return true;
}

static bool step_any(void) {
    for (Queue *queue = queues; queue < never_used; queue++)
        if (step(queue)) return true;
    return false;
}

static bool run_up_to(void *data) {
    Point *point = data;
    while (!is_reached(*point))
        if (!step(point->queue)) return false;
    return true;
}

static void yield(void *unused) {
    (void)unused;
    sched_yield();
}

void wait_for(Point point) {
    while (!run_up_to(&point))
        if (!step_any()) call_unlocked(yield, 0);
}

void wait_for_context(Object *context) {
    for (Queue *queue = queues; queue < never_used; queue++)
        if (queue->context == context) wait_for(end_of_queue(queue));
}

// Answers a query, and then takes one step, so that a loop of queries ends.
bool poll_point(Point point) {
    if (is_reached(point)) return true;
    if (!step(point.queue)) step_any();
    return false;
}

void run_what_can_run(void) {
    while (step_any()) continue;
}

// The end of one of the context's queues that has work, if there is one.
Point unfinished_in(Object *context) {
    for (Queue *queue = queues; queue < never_used; queue++)
        if (queue->first && queue->context == context) return end_of_queue(queue);
    return end_of_queue(0);
}

// A call that overfills its stream waits, which bounds the memory.
void wait_for_room(Point newest) {
    if (newest.count > QUEUE_DEPTH) wait_for((Point){newest.queue, newest.count - QUEUE_DEPTH});
}

static const void *owner_for(Handle stream) {
    static _Thread_local char this_thread;
    return is_legacy(stream) ? LEGACY_STREAM : stream == PER_THREAD_STREAM ? &this_thread : stream;
}

static Object *context_of(Handle stream) { return is_default(stream) ? current : ((Object *)stream)->context; }
static bool is_blocking(Handle stream) { return is_default(stream) ? !is_legacy(stream) : !(((Object *)stream)->flags & NON_BLOCKING); }

static Queue *find_queue(Object *context, const void *owner) {
    for (Queue *queue = queues; queue < never_used; queue++)
        if (queue->first && queue->owner == owner && queue->context == context) return queue;
    return 0;
}

static Queue *take_queue(Handle stream) {
    for (;; wait_for(end_of_queue(queues))) {
        Queue *queue = find_queue(context_of(stream), owner_for(stream));
        if (queue) return queue;
        for (queue = queues; queue < never_used && queue->first;) queue++;
        if (queue == queues + QUEUES) continue;
        if (queue == never_used) never_used++;
        queue->context = context_of(stream);
        queue->owner = owner_for(stream);
        queue->is_blocking = is_blocking(stream);
        return queue;
    }
}

// A destroyed stream's work still runs, and is not that of the next stream with its handle.
void disown_queue(Handle stream) {
    Queue *queue = find_queue(context_of(stream), stream);
    if (queue) queue->owner = 0;
}

static Point push(Queue *queue, Work *work) {
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
    queue->issued++;
    __atomic_store_n(&pending, pending + 1, __ATOMIC_RELAXED);
    return end_of_queue(queue);
}

static Work *make_wait(Point point) { return make_work(run_up_to, &point, sizeof point); }

// The legacy stream follows the blocking streams of its context, and they follow it.
static void add_implicit_waits(Queue *queue) {
    if (queue->is_blocking) {
        Point legacy = end_of_queue(find_queue(queue->context, LEGACY_STREAM));
        if (legacy.queue && (legacy.queue != queue->follows_legacy.queue || legacy.count != queue->follows_legacy.count))
            push(queue, make_wait(queue->follows_legacy = legacy));
    }
    for (Queue *other = queues; queue->owner == LEGACY_STREAM && other < never_used; other++) {
        if (other->first && other->is_blocking && other->context == queue->context && other->followed_by_legacy != other->issued) {
            other->followed_by_legacy = other->issued;
            push(queue, make_wait(end_of_queue(other)));
        }
    }
}

Point enqueue(Handle stream, Work *work) {
    Queue *queue = take_queue(stream);
    add_implicit_waits(queue);
    return push(queue, work);
}

Point enqueue_wait(Handle stream, Point point) { return enqueue(stream, make_wait(point)); }

// What a wait for `stream` covers.
Point end_of(Handle stream) {
    if (is_legacy(stream) && !is_device_idle()) add_implicit_waits(take_queue(stream));
    return end_of_queue(find_queue(context_of(stream), owner_for(stream)));
}

// Whether new work on `stream` would have nothing to wait for.
bool is_next(Handle stream) {
    return is_reached(end_of(stream)) && !(is_blocking(stream) && find_queue(context_of(stream), LEGACY_STREAM));
}
