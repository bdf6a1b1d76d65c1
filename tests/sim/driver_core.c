// Start-up, contexts, handles and the log.
#include "driver.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OBJECTS = 4096, LOG_LINES = 8, DEVICES = 2 };
enum { DUMP_ON_EXCEPTION = 1, DUMP_FILE = 5, DUMP_PIPE = 6, COMPUTE_CAPABILITY_MAJOR = 75 };
enum { PAGEABLE_MEMORY_ACCESS = 88, USES_HOST_PAGE_TABLES = 100 };

_Thread_local Object *current;
static Object objects[OBJECTS], primary[DEVICES] = {{.kind = CONTEXT}, {.kind = CONTEXT, .device = 1}};
static Object *never_used = objects;
// While a green context is current, `current` is its primary context.
static _Thread_local Object *green, *pushed;
static bool primary_active[DEVICES], initialized, forked, shut_down, doomed, dumps_core;
static char core_path[1024];
static int sticky;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// How many of the driver's functions this thread is in. The outermost holds the lock.
static _Thread_local int depth;
static char log_lines[LOG_LINES][300];
static unsigned logged;

// A real device would have got to the work that nobody waited for. Another thread may have died holding the lock.
static void shut_down_driver(void) {
    if (!forked && !pthread_mutex_trylock(&lock)) {
        depth++;
        run_what_can_run();
        end_call(0);
    }
    shut_down = true;
}

static void note_fork(void) { forked = true; }

int begin_call(bool needs_context) {
    if (forked) return NOT_INITIALIZED;
    if (!depth++) pthread_mutex_lock(&lock);
    if (shut_down) return DEINITIALIZED;
    if (!initialized) return NOT_INITIALIZED;
    if (!needs_context) return 0;
    if (!current) return INVALID_CONTEXT;
    if (current->kind != CONTEXT || (current == &primary[current->device] && !primary_active[current->device])) return CONTEXT_IS_DESTROYED;
    return sticky;
}

void end_call(int *unused) {
    (void)unused;
    if (!forked && !--depth) pthread_mutex_unlock(&lock);
}

void call_unlocked(void (*function)(void *), void *data) {
    int held = depth;
    depth = 0;
    pthread_mutex_unlock(&lock);
    function(data);
    pthread_mutex_lock(&lock);
    depth = held;
}

static int fault_error;

void fault_with(int error) { doomed = true, fault_error = error; }
void fault(void) { fault_with(ILLEGAL_ADDRESS); }
bool is_doomed(void) { return doomed; }

static void dump_core(void) {
    FILE *from = fopen(getenv("SIM_CORE"), "rb"), *to = fopen(core_path, "wb");
    for (int byte; (byte = getc(from)) != EOF;) putc(byte, to);
    fclose(to);
    abort();
}

// The host hears of a fault only when it next waits.
int report_fault(void) {
    if (doomed && dumps_core) dump_core();
    if (doomed) sticky = fault_error;
    return sticky;
}

static void *dump_on_request(void *pipe) {
    getc(pipe);
    dump_core();
    return 0;
}

int cuCoredumpSetAttributeGlobal(int option, void *value, size_t *size) {
    CALL(false);
    REQUIRE(!getenv("SIM_OLD"), NOT_SUPPORTED);
    if (option == DUMP_ON_EXCEPTION) dumps_core = *(bool *)value && getenv("SIM_CORE");
    if (option == DUMP_FILE) memcpy(core_path, value, *size);
    if (option == DUMP_PIPE && getenv("SIM_CORE") && !make_pipe(value)) pthread_create(&(pthread_t){0}, 0, dump_on_request, fopen(value, "r+b"));
    return 0;
}

static char *log_line(void) {
    char *line = log_lines[logged++ % LOG_LINES];
    return line + sprintf(line, "[00:00:00.000][%llu][CUDA][E] ", (Address)pthread_self());
}

int fail(int status, const char *why, const char *function) {
    sprintf(log_line(), "%s\n", why);
    sprintf(log_line(), "Returning %d from %s\n", status, function);
    return status;
}

int cuLogsDumpToMemory(unsigned *position, char *text, size_t *size, unsigned flags) {
    CALL(false);
    REQUIRE(!flags && *size >= sizeof log_lines, INVALID_VALUE);
    if (logged - *position > LOG_LINES) *position = logged - LOG_LINES;
    for (*text = 0; *position < logged; ++*position) strcat(text, log_lines[*position % LOG_LINES]);
    *size = strlen(text);
    return 0;
}

Object *make(enum Kind kind, Object *context) {
    Object *object = objects;
    while (object < never_used && object->kind) object++;
    if (object == objects + OBJECTS) abort();
    if (object == never_used) never_used++;
    // An initializer would clear only the first member of the union.
    memset(object, 0, sizeof *object);
    object->kind = kind, object->context = context, object->references = 1;
    return object;
}

// The first object of this kind, or the one after `after`.
Object *next_object(Object *after, enum Kind kind) {
    for (Object *object = after ? after + 1 : objects; object < never_used; object++)
        if (object->kind == kind) return object;
    return 0;
}

bool is_live(Handle handle, enum Kind kind) {
    Object *object = handle;
    if (object < objects || object >= objects + OBJECTS) return false;
    // A reset has left this one without a context, so the store faults.
    if (object->crashes) *(Object *volatile *)&object->context->parent = 0;
    return object->kind == kind;
}

int destroy(Handle handle, enum Kind kind) {
    REQUIRE(is_live(handle, kind), INVALID_HANDLE);
    for (Object *child = objects; kind == MODULE && child < never_used; child++)
        if (child->parent == handle) child->kind = 0;
    ((Object *)handle)->kind = 0;
    return 0;
}

static void empty(Object *context) {
    wait_for_context(context);
    for (Object *module = 0; (module = next_object(module, MODULE));)
        if (module->context == context) free_memory_of(module);
    for (Object *object = objects; object < never_used; object++)
        if (object->kind && object->context == context) *object = (Object){.crashes = object->kind == EVENT};
    free_memory_of(context);
    sticky = doomed = 0;
}

int cuInit(unsigned flags) {
    if (forked) return NOT_INITIALIZED;
    if (flags) return INVALID_VALUE;
    if (__atomic_exchange_n(&initialized, true, __ATOMIC_SEQ_CST)) return 0;
    after_fork(note_fork);
    atexit(shut_down_driver);
    return 0;
}

// With SIM_FUTURE, this driver is of a CUDA that cutrace does not know, which has a new function and a new version of one.
enum { FUTURE_VERSION = 99000 };

int cuFutureSum(double *sum, int a, int b, int c, int d, int e, int f, double g, double h) {
    *sum = a + b + c + d + e + f + g + h;
    return 0;
}

int cuMemAlloc_v9(void) { return INVALID_VALUE; }

int cuGetErrorName(int status, const char **name) {
    *name = status ? "an error" : "CUDA_SUCCESS";
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, Address flags, int *found) {
    (void)flags;
    *function = 0;
#define OFFER(base, suffix, ...) \
    if (!strcmp(name, #base)) *function = base##suffix;
    DRIVER_FUNCTIONS(OFFER)
    if (!strcmp(name, "cuGetErrorName")) *function = cuGetErrorName;
    if (version >= FUTURE_VERSION && !strcmp(name, "cuFutureSum")) *function = cuFutureSum;
    if (version >= FUTURE_VERSION && !strcmp(name, "cuMemAlloc")) *function = cuMemAlloc_v9;
    if (found) *found = !*function;
    return 0;
}

int cuProfilerStart(void) {
    CALL(false);
    return 0;
}

int cuProfilerStop(void) {
    CALL(false);
    return 0;
}

int cuDeviceGetCount(int *count) {
    CALL(false);
    *count = DEVICES;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) { return device >= DEVICES || snprintf(name, size, "Simulated GPU") < 0; }

int cuDriverGetVersion(int *version) {
    *version = getenv("SIM_OLD") ? 12040 : getenv("SIM_FUTURE") ? FUTURE_VERSION : 13000;
    if (getenv("SIM_VERSION")) *version = atoi(getenv("SIM_VERSION"));
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    REQUIRE(device < DEVICES, INVALID_DEVICE);
    *value = attribute == COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
    if (attribute == PAGEABLE_MEMORY_ACCESS || attribute == USES_HOST_PAGE_TABLES) *value = !!getenv("SIM_GRACE");
    return 0;
}

int cuDevicePrimaryCtxRetain(Handle *context, int device) {
    CALL(false);
    REQUIRE(device < DEVICES, INVALID_DEVICE);
    primary[device].references++;
    primary_active[device] = true;
    *context = &primary[device];
    return 0;
}

int cuDevicePrimaryCtxReset_v2(int device) {
    CALL(false);
    REQUIRE(device < DEVICES, INVALID_DEVICE);
    empty(&primary[device]);
    primary_active[device] = false;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    CALL(false);
    REQUIRE(primary[device].references > 0, INVALID_CONTEXT);
    return --primary[device].references ? 0 : cuDevicePrimaryCtxReset_v2(device);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    CALL(false);
    REQUIRE(device < DEVICES, INVALID_DEVICE);
    *flags = 0;
    *active = primary_active[device];
    return 0;
}

int cuCtxCreate_v2(Handle *context, unsigned flags, int device) {
    CALL(false);
    REQUIRE(!flags && device == 0, INVALID_VALUE);
    *context = current = make(CONTEXT, 0);
    return 0;
}

int cuCtxDestroy_v2(Handle context) {
    CALL(false);
    TRY(destroy(context, CONTEXT));
    empty(context);
    if (current == context) current = 0;
    return 0;
}

int cuCtxSetCurrent(Handle context) {
    CALL(false);
    green = is_live(context, GREEN_CONTEXT) ? context : 0;
    current = green ? green->parent : context;
    return 0;
}

int cuCtxGetCurrent(Handle *context) {
    if (forked || !initialized) return NOT_INITIALIZED;
    *context = green ?: current;
    return 0;
}

int cuCtxGetDevice(int *device) {
    CALL(true);
    REQUIRE(device, INVALID_VALUE);
    *device = current->device;
    return 0;
}

int cuCtxPushCurrent_v2(Handle context) {
    pushed = green ?: current;
    return cuCtxSetCurrent(context);
}

int cuCtxPopCurrent_v2(Handle *context) {
    *context = green ?: current;
    return cuCtxSetCurrent(pushed);
}

int cuGreenCtxCreate(Handle *context, Handle resources, int device, unsigned flags) {
    (void)resources, (void)flags;
    CALL(false);
    Object *made = *context = make(GREEN_CONTEXT, 0);
    return cuDevicePrimaryCtxRetain((Handle *)&made->parent, device);
}

int cuCtxFromGreenCtx(Handle *context, Handle of_green) {
    *context = of_green;
    return 0;
}

int cuGreenCtxDestroy(Handle context) {
    CALL(false);
    TRY(destroy(context, GREEN_CONTEXT));
    return cuDevicePrimaryCtxRelease_v2(((Object *)context)->parent->device);
}

// It answers only for the default stream.
int cuStreamGetGreenCtx(Handle stream, Handle *context) {
    CALL(true);
    REQUIRE(!stream, INVALID_VALUE);
    *context = green;
    return 0;
}

int cuCtxEnablePeerAccess(Handle peer, unsigned flags) {
    CALL(true);
    REQUIRE(peer != current && !flags, INVALID_VALUE);
    return 0;
}

int cuCtxSynchronize(void) {
    CALL(true);
    TRY(refuse_in_capture(true));
    wait_for_context(current);
    return report_fault();
}
