// Loads stand-ins for XLA's allocator as Python does. Usage: app WHAT LIBRARY...
#include "../kernels.h"
#include "../ways.h"
#include "bfc.h"
#include <dlfcn.h>

static const Framework *load(const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    CHECK(library && dlsym(library, "GetPjrtApi"));
    return ((const Framework *(*)(void))dlsym(library, "GetPjrtApi"))();
}

static void blocks(const Framework *it) {
    void *first = it->allocate(DEVICE_POOL, 4004);
    it->deallocate(PINNED_POOL, it->allocate(PINNED_POOL, 1));
    it->deallocate(PAGEABLE_POOL, it->allocate(PAGEABLE_POOL, 2));
    it->deallocate(DEVICE_POOL, it->allocate(DEVICE_POOL, 0));
    CHECK(!it->allocate(DEVICE_POOL, 5000000) && !it->allocate(PINNED_POOL, 6000000));
    it->deallocate(DEVICE_POOL, first);
}

static int fill(const Framework *it, int pool) {
    for (int step = 0; step < 3; step++) it->allocate(pool, 300 << 10);
    return !it->allocate(pool, 200 << 10);
}

static int fragment(const Framework *it, size_t size) {
    void *large[4];
    for (int step = 0; step < 4; step++) {
        large[step] = it->allocate(DEVICE_POOL, 200 << 10);
        it->allocate(DEVICE_POOL, 256);
    }
    for (int step = 0; step < 4; step++) it->deallocate(DEVICE_POOL, large[step]);
    return !it->allocate(DEVICE_POOL, size);
}

// Each array has the address of the one before it, and is read only after a graph has written it.
static void replay(const Framework *it) {
    for (int step = 0; step < 3; step++) {
        unsigned result, *array = it->allocate(DEVICE_POOL, 8);
        it->replay(array);
        OK(cudaDeviceSynchronize());
        OK(LAUNCH(add, 0, array + 1, array + 1));
        CHECK(*it->finished == step + 1);
        OK(cudaMemcpy(&result, array, 1, DEVICE_TO_HOST));
        it->deallocate(DEVICE_POOL, array);
    }
}

static void replay_own_graph(const Framework *it, Handle stream) {
    Handle graph, executable;
    void *array = it->allocate(DEVICE_POOL, 1);
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(poke(array, 0, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    it->deallocate(DEVICE_POOL, array);
    CHECK(it->allocate(DEVICE_POOL, 1) == array);
    OK(cuGraphLaunch(executable, stream));
}

// The graph was made for an earlier array, so only a new look at its addresses shows what it writes.
static void race(const Framework *it, Handle stream) {
    replay(it);
    void *array = it->allocate(DEVICE_POOL, 8);
    it->replay(array);
    OK(poke(array, 0, stream));
}

// The framework's own stream may use a dropped array's bytes at once, unless another stream still has them.
static void drop(const Framework *it, Handle other) {
    void *array = it->allocate(DEVICE_POOL, 1);
    if (other) OK(poke(array, 0, other));
    else it->launch(array);
    it->deallocate(DEVICE_POOL, array);
    it->launch(it->allocate(DEVICE_POOL, 1));
}

static void overrun(const Framework *it) {
    void *array = it->allocate(DEVICE_POOL, 256);
    it->allocate(DEVICE_POOL, 256);
    OK(poke(array, 256, 0));
}

int main(int count, char **arguments) {
    for (int at = 2; at < count; at++) {
        const Framework *it = load(arguments[at]);
        Handle stream;
        OK(cuStreamCreate(&stream, NON_BLOCKING));
#define IS(what) is_way(arguments[1], what)
        if (IS("nothing")) continue;
        if (IS("blocks")) blocks(it);
        if (IS("fill")) return fill(it, DEVICE_POOL);
        if (IS("fill-pinned")) return fill(it, PINNED_POOL);
        if (IS("fragment")) return fragment(it, 300 << 10);
        if (IS("ask-too-much")) return fragment(it, 2 * MIB);
        if (IS("replay")) replay(it);
        if (IS("replay-own-graph")) replay_own_graph(it, stream);
        if (IS("race")) race(it, stream);
        if (IS("drop")) drop(it, 0);
        if (IS("drop-shared")) drop(it, stream);
        if (IS("overrun")) overrun(it);
        OK(cudaDeviceSynchronize());
    }
    CHECK(is_way_known);
}
