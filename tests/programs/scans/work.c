// Each kind of work that `--values` scans. The argument names one.
#include "floats.h"
#include <pthread.h>

static const char IDLE_KERNELS[] =
    ".entry _Z4idlePd(.param .u64 x) .entry _Z4idleP6__half(.param .u64 x) .entry _Z4idleP13__nv_bfloat16(.param .u64 x)"
    ".entry _Z4idleP13__nv_fp8_e4m3(.param .u64 x) .entry _Z4idleP13__nv_fp8_e5m2(.param .u64 x) .entry _Z4idlePl(.param .u64 x)"
    ".entry _Z4idlePi(.param .u64 x) .entry _Z4idlePt(.param .u64 x) .entry _Z4idlePb(.param .u64 x) .entry _Z4idlePf(.param .u64 x)"
    ".entry _Z4idle4Many(.param .u64 x[200]) .entry _Z4idle4Pair(.param .u64 x[2]) .entry untyped(.param .u64 x)";

// Launches a kernel that does nothing.
static void idle(const char *name, void *parameter, Handle stream) {
    static Handle module;
    Handle kernel;
    if (!module) OK(cuModuleLoadData(&module, IDLE_KERNELS));
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, &parameter, 0));
}

// The values lie far apart among ones, in a buffer that takes several blocks and ends in part of a chunk.
#define SPREAD(name, type, one, ...)                                                           \
    do {                                                                                       \
        static type all[70001], some[] = {__VA_ARGS__};                                        \
        for (size_t at = 0; at < 70001; at++) all[at] = one;                                   \
        for (size_t at = 0; at < sizeof some / sizeof *some; at++) all[70000 - 9001 * at] = some[at]; \
        idle(name, POINTER(device_copy(all, sizeof all)), 0);                                  \
    } while (0)

static void types(void) {
    SPREAD("_Z4idlePd", double, 1, NAN, -NAN, INFINITY, -2.5, 7);
    SPREAD("_Z4idlePf", float, 1, 8, NAN, INFINITY, -INFINITY, -0.25);
    SPREAD("_Z4idleP6__half", unsigned short, 0x3c00, 0x7e00, 0xfc00, 0x7bff, 0xc000);
    SPREAD("_Z4idleP13__nv_bfloat16", unsigned short, 0x3f80, 0x7f80, 0xffc1, 0x4040, 0x3f00);
    SPREAD("_Z4idleP13__nv_fp8_e4m3", unsigned char, 0x38, 0x7f, 0xff, 0x7e, 0xc0);
    SPREAD("_Z4idleP13__nv_fp8_e5m2", unsigned char, 0x3c, 0x7d, 0x7c, 0x7b, 0xc0);
    SPREAD("_Z4idlePl", long, 1, -5, 611);
    SPREAD("_Z4idlePi", int, 1, 9, -1);
    SPREAD("_Z4idlePt", unsigned short, 1, 3, 65535);
    SPREAD("_Z4idlePb", unsigned char, 1, 1, 0);
}

static void copies(void) {
    float back[3];
    Address x = DEVICE_FLOATS(0, 2, 4, 6), y = device_copy(0, 16), z = device_copy(0, 16), short_one = DEVICE_FLOATS(1, 2, 3);
    OK(DIVIDE(0, y, x, x, 4));
    OK(cuMemcpyDtoD_v2(z, y, 16));
    OK(cuMemcpyDtoH_v2(back, z + 4, 12));
    OK(SCALE(0, x, x, 0.5, 4));
    OK(cuMemcpyDtoH_v2(back, x + 4, 12));
    OK(cuMemcpyDtoH_v2(back, short_one, 12));
    OK(cuMemsetD32_v2(y, 0x7f800000, 4));
}

// The integers would be NaNs as floats.
static void arena(void) {
    Address both = device_copy(0, 32);
    OK(cuMemsetD32_v2(both, 0x7fc00001, 8));
    idle("_Z4idlePi", POINTER(both + 16), 0);
    idle("_Z4idlePf", POINTER(both), 0);
    idle("untyped", POINTER(device_copy(0, 4 * MIB) + 512), 0);
}

static void many(void) {
    Address all[200];
    for (int at = 0; at < 200; at++) all[at] = device_copy(&at, sizeof at);
    idle("_Z4idle4Many", all, 0);
}

static Handle capture(Handle stream, Address result, Address x, Address left_over) {
    Handle graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(SCALE(stream, result, x, 2, 2));
    idle("_Z4idle4Pair", (Address[]){0, left_over}, stream);
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static void graph(void) {
    Handle stream, exec;
    Address x = DEVICE_FLOATS(1, 3), left_over = device_copy(0, 4 * MIB);
    OK(cuStreamCreate(&stream, 0));
    OK(cuGraphInstantiateWithFlags(&exec, capture(stream, x, x, left_over), 0));
    OK(cuGraphLaunch(exec, stream));
    OK(cuStreamSynchronize(stream));
    // The graph's own kernels never touch this.
    OK(cuMemFree_v2(left_over));
    OK(cuGraphLaunch(exec, stream));
    OK(cuGraphExecUpdate_v2(exec, capture(stream, x, x, 0), &(UpdateResult){0}));
    OK(cuGraphLaunch(exec, stream));
}

static void fault(void) {
    Address table = DEVICE_FLOATS(1, 2), indices = device_copy((int[]){1, 611}, 8), result = device_copy(0, 8);
    idle("_Z4idlePi", &indices, 0);
    OK(LOOK_UP(0, result, table, indices, 2, 2));
    CHECK(cuCtxSynchronize());
    exit(0);
}

static void blas(void) {
    Handle handle;
    OK(cublasCreate_v2(&handle));
    OK(cublasSaxpy_v2(handle, 2, &(float){10}, (float *)DEVICE_FLOATS(1, 2), 1, (float *)DEVICE_FLOATS(3, 4), 1));
}

static void *double_often(void *context) {
    static float zeroes[20000];
    Handle stream;
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, NON_BLOCKING));
    Address x = device_copy(zeroes, sizeof zeroes);
    OK(cuStreamSynchronize(0));
    for (int step = 0; step < 50; step++) OK(SCALE(stream, x, x, 2, 1));
    return 0;
}

static Handle context;

static void threads(void) {
    pthread_t all[4];
    float_kernel("_Z5scalePfPKffi");
    for (int at = 0; at < 4; at++) OK(pthread_create(&all[at], 0, double_often, context));
    for (int at = 0; at < 4; at++) OK(pthread_join(all[at], 0));
}

int main(int count, char **arguments) {
    static const struct { const char *name; void (*run)(void); } ALL[] = {
        {"types", types}, {"copies", copies}, {"arena", arena}, {"many", many},
        {"graph", graph}, {"fault", fault}, {"blas", blas}, {"threads", threads},
    };
    CHECK(count == 2);
    context = enter_primary_context();
    for (size_t at = 0; at < sizeof ALL / sizeof *ALL; at++)
        if (!strcmp(ALL[at].name, arguments[1])) return ALL[at].run(), cuCtxSynchronize();
    return 98;
}
