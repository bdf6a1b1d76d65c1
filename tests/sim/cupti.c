// A simulated CUPTI. It serves one subscriber, and gives each launch and memset a record of 5 us that starts 2 us late.
#include <stdint.h>
#include <string.h>
#include <time.h>

enum { CAPACITY = 64 };
enum { DRIVER_DOMAIN = 1, LAUNCH_CALLBACK = 307, MEMSET = 2, CONCURRENT_KERNEL = 10, NO_MORE_RECORDS = 12, ALREADY_SUBSCRIBED = 39 };
// Where each kind of record has its correlation id, among `halves`.
enum { KERNEL_CORRELATION = 15, MEMSET_CORRELATION = 3 };

typedef struct { uint64_t kind, bytes, start, end; uint32_t halves[18]; const char *name; } Record;
typedef struct { uint32_t site, unused[15], correlation; } CallbackData;

extern void (*sim_on_work)(const char *kernel, size_t bytes);
static int subscribed, enabled, used;
static Record records[CAPACITY];
static void (*callback)(void *, int, int, CallbackData *);
static void (*request)(Record **, size_t *, size_t *);
static void (*complete)(void *, int, Record *, size_t, size_t);

int cuptiGetTimestamp(uint64_t *time) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *time = now.tv_sec * 1000000000ull + now.tv_nsec;
    return 0;
}

int cuptiActivityFlushAll(int flags) {
    Record *buffer;
    size_t size, most;
    request(&buffer, &size, &most);
    memcpy(buffer, records, used * sizeof *records);
    complete(0, 0, buffer, size, used * sizeof *records);
    used = 0;
    return flags > 1;
}

static void on_work(const char *kernel, size_t bytes) {
    static uint32_t correlation = 100;
    correlation++;
    if (callback) callback(0, DRIVER_DOMAIN, 0, &(CallbackData){.correlation = correlation});
    if (!enabled) return;
    if (used == CAPACITY) cuptiActivityFlushAll(0);
    Record *record = &records[used++];
    *record = (Record){.kind = kernel ? CONCURRENT_KERNEL : MEMSET, .bytes = bytes, .name = kernel};
    cuptiGetTimestamp(&record->start);
    record->start += 2000;
    record->end = record->start + 5000;
    record->halves[kernel ? KERNEL_CORRELATION : MEMSET_CORRELATION] = correlation;
}

int cuptiSubscribe(void **subscriber, void *function, void *data) {
    (void)data;
    if (subscribed) return ALREADY_SUBSCRIBED;
    subscribed = 1, *subscriber = &subscribed, callback = function, sim_on_work = on_work;
    return 0;
}

int cuptiUnsubscribe(void *subscriber) {
    subscribed = 0, callback = 0;
    return subscriber != &subscribed;
}

int cuptiGetCallbackName(int domain, int call, const char **name) {
    *name = "cuLaunchKernel";
    return domain != DRIVER_DOMAIN || call != LAUNCH_CALLBACK;
}

int cuptiEnableCallback(int enable, void *subscriber, int domain, int call) {
    return !enable || subscriber != &subscribed || domain != DRIVER_DOMAIN || call != LAUNCH_CALLBACK;
}

int cuptiActivityEnable(int kind) { return !(enabled |= 1 << kind); }
int cuptiActivityDisable(int kind) { return (enabled &= ~(1 << kind)) < 0; }

int cuptiActivityRegisterCallbacks(void *on_request, void *on_complete) {
    request = on_request, complete = on_complete;
    return 0;
}

int cuptiActivityGetNextRecord(Record *buffer, size_t bytes, Record **record) {
    *record = *record ? *record + 1 : buffer;
    return (char *)*record < (char *)buffer + bytes ? 0 : NO_MORE_RECORDS;
}
