// Each kind of work that `--values` scans. The argument names one.
#include "../../sim/nccl_api.h"
#include "../ways.h"
#include "floats.h"
#include <pthread.h>
#include <unistd.h>

// Launches a kernel that does nothing, and has one parameter of so many words.
static void launch_idle(const char *name, void *parameter, int words, Handle stream) {
    Handle module, kernel;
    char *code = malloc(256);
    snprintf(code, 256, ".entry %s(.param .u64 x[%d])", name, words);
    OK(cuModuleLoadData(&module, code));
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, &parameter, 0));
}

static void idle(const char *name, Address pointer) { launch_idle(name, &pointer, 1, 0); }

// The values lie far apart among ones, in a buffer that takes several blocks and ends in part of a chunk.
#define SPREAD(name, type, one, ...)                                                           \
    do {                                                                                       \
        static type all[70001], some[] = {__VA_ARGS__};                                        \
        for (size_t at = 0; at < 70001; at++) all[at] = one;                                   \
        for (size_t at = 0; at < sizeof some / sizeof *some; at++) all[70000 - 9001 * at] = some[at]; \
        idle(name, device_copy(all, sizeof all));                                              \
    } while (0)

static void types(void) {
    SPREAD("_Z4idlePd", double, 1, NAN, -NAN, INFINITY, -2.5, 7);
    SPREAD("_Z4idlePf", float, 1, 8, NAN, INFINITY, -INFINITY, -0.25);
    SPREAD("_Z4idleP6__half", unsigned short, 0x3c00, 0x7e00, 0xfc00, 0x7bff, 0xc000);
    SPREAD("_Z4idleP13__nv_bfloat16", unsigned short, 0x3f80, 0x7f80, 0xffc1, 0x4040, 0x3f00);
    SPREAD("_Z4idleP13__nv_fp8_e4m3", unsigned char, 0x38, 0x7f, 0xff, 0x7e, 0xc0);
    SPREAD("_Z4idleP13__nv_fp8_e5m2", unsigned char, 0x3c, 0x7d, 0x7c, 0x7b, 0xc0);
    SPREAD("_Z4idlePN3c1015Float8_e4m3fnuzE", unsigned char, 0x40, 0x80, 0x7f, 0xc0);
    SPREAD("_Z4idleP13__nv_fp8_e8m0", unsigned char, 127, 0xff, 130, 126);
    SPREAD("_Z4idlePm", unsigned long, 1, 0, 1ul << 32);
    SPREAD("_Z4idlePl", long, 1, -5, 611);
    SPREAD("_Z4idlePi", int, 1, 9, -1);
    SPREAD("_Z4idlePt", unsigned short, 1, 3, 65535);
    SPREAD("_Z4idlePb", unsigned char, 1, 1, 0);
    // These are a mask but for one byte.
    SPREAD("_Z4idlePb", unsigned char, 0, 0, 1, 2);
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
    idle("_Z4idlePi", both + 16);
    idle("_Z4idlePf", both);
    idle("untyped", device_copy(0, 4 * MIB) + 512);
}

static void many(void) {
    Address all[200];
    for (int at = 0; at < 200; at++) all[at] = device_copy(&at, sizeof at);
    launch_idle("_Z4idle4Many", all, 200, 0);
}

static Handle capture(Handle stream, Address result, Address x, Address left_over) {
    Handle graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(SCALE(stream, result, x, 2, 2));
    launch_idle("_Z4idle4Pair", (Address[]){0, left_over}, 2, stream);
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

// The graph has the program's two nodes, and the second can be given other work.
static void edited_graph(void) {
    Handle stream, exec, nodes[3], from, to;
    Address x = DEVICE_FLOATS(1, 3);
    size_t count = 3;
    float back[2];
    OK(cuStreamCreate(&stream, 0));
    Handle graph = capture(stream, x, x, 0);
    OK(cuGraphGetNodes(graph, nodes, &count));
    CHECK(count == 2 && !nodes[2]);
    OK(cuGraphGetEdges_v2(graph, 0, 0, 0, &count));
    CHECK(count == 1 && !cuGraphGetEdges_v2(graph, &from, &to, 0, &count) && from == nodes[0] && to == nodes[1]);
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    KernelNode node = {float_kernel("_Z5scalePfPKffi"), {1, 1, 1}, {1, 1, 1}, .parameters = (void *[]){&x, &x, &(float){5}, &(int){2}}};
    OK(cuGraphExecKernelNodeSetParams_v2(exec, nodes[1], &node));
    OK(cuGraphLaunch(exec, stream));
    OK(cuMemcpyDtoH_v2(back, x, sizeof back));
    CHECK(back[1] == 30);
}

static void collective(void) {
    ncclComm_t comm;
    Address x = DEVICE_FLOATS(1, 2), sum = DEVICE_FLOATS(3, NAN);
    idle("_Z4idlePf", sum);
    OK(ncclCommInitAll(&comm, 1, 0));
    OK(ncclGroupStart());
    OK(ncclAllReduce((void *)x, (void *)sum, 2, NCCL_FLOAT32, NCCL_SUM, comm, 0));
    // This comes before NCCL's kernel, which the end of the group launches.
    OK(SCALE(0, x, x, 2, 2));
    OK(ncclGroupEnd());
    OK(ncclCommDestroy(comm));
}

// A stream holds 1024 pieces of work, so the last launches run the scans of the first 75. No other call follows them.
static void abrupt_exit(void) {
    Address x = device_copy(0, 4);
    for (int step = 0; step < 512 + 75; step++) OK(SCALE(0, x, x, 0, 1));
    _exit(0);
}

static void fault(void) {
    Address table = DEVICE_FLOATS(1, 2), indices = device_copy((int[]){1, 611}, 8), result = device_copy(0, 8);
    idle("_Z4idlePi", indices);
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
    static const Way WAYS[] = {
        WAY(types), WAY(copies), WAY(arena), WAY(many), WAY(graph), WAY(fault), WAY(blas), WAY(threads),
        WAY(edited_graph), WAY(collective), WAY(abrupt_exit), {0},
    };
    context = enter_primary_context();
    run_way(WAYS, count, arguments);
    return cuCtxSynchronize();
}
