// Programs that have very many of one thing, for instant-driver.c. Usage: growth SCENARIO COUNT [SCENARIO COUNT]...
#include "../support.h"

enum { DEVICE_WAITS = 300000, GRAPH_LAUNCHES = 10, STACK_BITS = 20 };

static Handle kernel;

static Address allocate(void) {
    Address pointer;
    OK(cuMemAlloc_v2(&pointer, 256));
    return pointer;
}

static void launch_with(Handle stream, Address first, Address second, long number) {
    OK(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){&first, &second, &number}, 0));
}

static void launch(Handle stream, Address pointer) { launch_with(stream, pointer, 0, 0); }

// A wait after every `period` launches, which then repeat.
static void launch_in_rounds(long count, long period) {
    Address first = allocate(), second = allocate();
    Handle stream;
    OK(cuStreamCreate(&stream, NON_BLOCKING));
    for (long at = 0; at < count; at++) {
        launch_with(stream, first, second, at % period);
        if (at % period == period - 1) OK(cuStreamSynchronize(stream));
    }
}

static void repeated_launches(long count) { launch_in_rounds(count, 100); }
static void distinct_launches(long count) { launch_in_rounds(count, count); }

static void churn(long count) {
    for (long at = 0; at < count; at++) {
        Address buffer = allocate();
        launch(0, buffer);
        OK(cuCtxSynchronize());
        OK(cuMemFree_v2(buffer));
    }
}

// Their sizes vary, so that the trace does not compress to nothing.
static void leaks(long count) {
    Address pointer;
    for (long at = 0; at < count; at++) OK(cuMemAlloc_v2(&pointer, 1 + rand() % (1 << 24)));
}

static void idle_streams(long count) {
    for (long at = 0; at < count; at++) {
        Handle stream;
        OK(cuStreamCreate(&stream, NON_BLOCKING));
        launch(stream, 0);
    }
    Address buffer = allocate();
    for (long at = 0; at < DEVICE_WAITS; at++) {
        launch(0, buffer);
        OK(cuCtxSynchronize());
    }
}

// A chain of kernels, each of which is updated before each launch.
static void updated_nodes(long count) {
    Handle graph, exec, *nodes = calloc(count, sizeof *nodes);
    Address *buffers = calloc(count, sizeof *buffers), buffer, zero = 0;
    KernelNode node = {.function = kernel, .grid = {1, 1, 1}, .block = {32, 1, 1}, .parameters = (void *[]){&buffer, &zero, &zero}};
    OK(cuGraphCreate(&graph, 0));
    for (long at = 0; at < count; at++) {
        buffer = buffers[at] = allocate();
        OK(cuGraphAddKernelNode_v2(&nodes[at], graph, at ? &nodes[at - 1] : 0, at > 0, &node));
    }
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (int round = 0; round < GRAPH_LAUNCHES; round++) {
        for (long at = 0; at < count; at++) {
            buffer = buffers[at];
            OK(cuGraphExecKernelNodeSetParams_v2(exec, nodes[at], &node));
        }
        OK(cuGraphLaunch(exec, 0));
        OK(cuStreamSynchronize(0));
    }
}

// Each value of `bits` gives another stack, and so another finding.
static void free_wrongly(Address pointer, long bits, int depth) {
    if (depth == 0)
        cuMemFree_v2(pointer + 8);
    else if (bits & 1)
        free_wrongly(pointer, bits >> 1, depth - 1);
    else
        free_wrongly(pointer, bits >> 1, depth - 1);
}

static void findings(long count) {
    Address buffer = allocate();
    for (long at = 0; at < count; at++) free_wrongly(buffer, at, STACK_BITS);
}

static void allocations(long count) {
    Address *buffers = calloc(count, sizeof *buffers);
    for (long at = 0; at < count; at++) buffers[at] = allocate();
    for (long at = 0; at < count; at++) launch(0, buffers[at]);
    OK(cuCtxSynchronize());
    for (long at = 0; at < count; at++) OK(cuMemFree_v2(buffers[at]));
}

int main(int count, char **arguments) {
    const struct { const char *name; void (*run)(long); } scenarios[] = {
        {"idle-streams", idle_streams}, {"updated-nodes", updated_nodes}, {"findings", findings}, {"allocations", allocations},
        {"repeated-launches", repeated_launches}, {"distinct-launches", distinct_launches}, {"churn", churn}, {"leaks", leaks}};
    Handle context, module;
    CHECK(count > 1 && count % 2);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, ""));
    OK(cuModuleGetFunction(&kernel, module, "kernel"));
    for (char **pair = arguments + 1; *pair; pair += 2) {
        size_t at = 0;
        while (strcmp(pair[0], scenarios[at].name)) CHECK(++at < sizeof scenarios / sizeof *scenarios);
        scenarios[at].run(atol(pair[1]));
    }
}
