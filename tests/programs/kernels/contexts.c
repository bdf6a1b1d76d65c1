// Kernels that use the memory of another context than the current one. The argument names one way.
#include "../support.h"
#include "../ways.h"

static Handle contexts[2];
// It belongs to GPU 1.
static Address peer_buffer;

static void launch(const char *name, Handle stream, Address first, Address second) {
    Handle module, kernel;
    OK(cuModuleLoadData(&module, ".entry poke(.param .u64 a, .param .u64 b) .entry fill(.param .u64 a, .param .u32 b) .entry add(.param .u64 a, .param .u64 b)"));
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&first, &second}, 0));
    if (!stream) OK(cuCtxSynchronize());
}

static void past_peer_buffer(void) { launch("poke", 0, peer_buffer, 1000); }

static void past_peer_buffer_in_graph(void) {
    Handle stream, graph, executable;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
    launch("poke", stream, peer_buffer, 1000);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
    OK(cuCtxSynchronize());
}

static void peer_buffer_is_freed(void) {
    Address later;
    launch("poke", 0, peer_buffer, 0);
    OK(cuCtxSetCurrent(contexts[1]));
    OK(cuMemAlloc_v2(&later, 4));
    OK(cuCtxSetCurrent(contexts[0]));
    OK(cuMemFree_v2(later));
    launch("poke", 0, later, 0);
}

// Each GPU reads what the other has written, and the first also uses what the second allocates later.
static void peers_share(void) {
    Address later;
    launch("fill", 0, peer_buffer, 1);
    OK(cuCtxSetCurrent(contexts[1]));
    launch("add", 0, peer_buffer, peer_buffer);
    OK(cuMemAlloc_v2(&later, 4));
    launch("fill", 0, later, 1);
    OK(cuCtxSetCurrent(contexts[0]));
    launch("add", 0, later, later);
}

static Handle enter_green_context(void) {
    Handle green, context;
    OK(cuGreenCtxCreate(&green, 0, 0, 1));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxSetCurrent(context));
    return green;
}

static void in_green_context(void) {
    Address early, late;
    OK(cuMemAlloc_v2(&early, 100));
    Handle green = enter_green_context();
    OK(cuMemAlloc_v2(&late, 200));
    launch("poke", 0, early, 100);
    launch("fill", 0, early, 1);
    OK(cuCtxSetCurrent(contexts[0]));
    OK(cuGreenCtxDestroy(green));
    launch("add", 0, early, early);
    launch("add", 0, early, late);
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {WAY(past_peer_buffer), WAY(past_peer_buffer_in_graph), WAY(peer_buffer_is_freed), WAY(peers_share), WAY(in_green_context), {0}};
    OK(cuInit(0));
    for (int device = 1; device >= 0; device--) {
        OK(cuDevicePrimaryCtxRetain(&contexts[device], device));
        OK(cuCtxSetCurrent(contexts[device]));
        OK(device ? cuMemAlloc_v2(&peer_buffer, 1000) : cuCtxEnablePeerAccess(contexts[1], 0));
    }
    run_way(WAYS, count, arguments);
}
