// Each way makes one cooperative launch, between two ordinary ones from the same module. It prints when that has been queued.
#include "../kernels.h"
#include "ways.h"

enum { COOPERATIVE = 2, PRIORITY = 8 };

static unsigned *word, value = 7;
static void *parameters[] = {&word, &value};
static Handle kernel, stream, graph;

static void by_name(void) { OK(cuLaunchCooperativeKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters)); }

static void launch_with(int is_cooperative) {
    LaunchAttribute attributes[] = {{PRIORITY, 0, {1}}, {COOPERATIVE, 0, {is_cooperative}}};
    OK(cuLaunchKernelEx(&(LaunchConfig){{1, 1, 1}, {1, 1, 1}, 0, stream, attributes, 2}, kernel, parameters, 0));
}

static void by_attribute(void) { launch_with(1); }

// This one is not cooperative.
static void attribute_off(void) { launch_with(0); }

static void launch_graph(void) {
    Handle executable;
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
}

static void captured(void) {
    OK(cuStreamBeginCapture_v2(stream, 0));
    OK(LAUNCH(add, stream, word, word));
    by_attribute();
    OK(cuStreamEndCapture(stream, &graph));
    launch_graph();
}

static void by_nodes_attribute(void) {
    Handle node;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode_v2(&node, graph, 0, 0, &(KernelNode){kernel, {1, 1, 1}, {1, 1, 1}, 0, parameters, 0, 0, 0}));
    OK(cuGraphKernelNodeSetAttribute(node, COOPERATIVE, (int[16]){1}));
    launch_graph();
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {WAY(by_name), WAY(by_attribute), WAY(attribute_off), WAY(captured), WAY(by_nodes_attribute), {0}};
    word = device_word(0), kernel = typed_kernel("_Z4fillPjj"), stream = new_stream(0);
    OK(LAUNCH(add, stream, word, word));
    run_way(WAYS, count, arguments);
    puts("queued");
    OK(LAUNCH(add, stream, word, word));
    printf("%u\n", download(word));
}
