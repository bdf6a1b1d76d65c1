// Kernels of several threads, for `--races`. The first argument names the way, and the second the kernel. That may be one of
// programs/ordering.cu, whose machine code has its accesses at the offsets below.
#include "../../sim/steps.h"
#include "../ways.h"

enum { SHARED = 1024, PLAIN_LOAD = 0x50, PLAIN_STORE = 0xf0, SHARED_STORE = 0xd0, SHARED_LOAD = 0xe0 };

static Handle kernel, stream;
static unsigned long long words;

static Step *upload(const Step *steps, size_t bytes) {
    Step *uploaded;
    OK(cudaMalloc(&uploaded, bytes));
    OK(cudaMemcpy(uploaded, steps, bytes, HOST_TO_DEVICE));
    OK(cudaDeviceSynchronize());
    return uploaded;
}

// The kernel has two blocks of 64 threads.
static void launch(Step *steps, unsigned count) { OK(cuLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 64, stream, (void *[]){&steps, &words, &count}, 0)); }

#define UPLOAD(...) upload((Step[]){__VA_ARGS__}, sizeof((Step[]){__VA_ARGS__}))
#define LAUNCH(...) launch(UPLOAD(__VA_ARGS__), sizeof((Step[]){__VA_ARGS__}) / sizeof(Step))
#define LOAD(block, thread, word) {block, thread, GLOBAL_STEP, PLAIN_LOAD, words + 4 * (word), LOADS, 0}
#define STORE(block, thread, word, value) {block, thread, GLOBAL_STEP, PLAIN_STORE, words + 4 * (word), STORES, value}
#define LOAD_SHARED(thread) {0, thread, SHARED_STEP, SHARED_LOAD, SHARED + 8, LOADS, 0}
#define STORE_SHARED(thread, value) {0, thread, SHARED_STEP, SHARED_STORE, SHARED + 8, STORES, value}
#define SYNC(kind, thread) {0, thread, kind, 0, 0, 0, 0}
#define SYNC_THREADS SYNC(ARRIVAL_STEP, 0), SYNC(ARRIVAL_STEP, 32), SYNC(RELEASE_STEP, 0), SYNC(RELEASE_STEP, 32)
#define CASE(name) if (is_way(argv[1], name))

int main(int argc, char **argv) {
    static char code[200];
    const char *name = argc > 2 ? argv[2] : "plain";
    Handle module, graph, executable;
    OK(cudaMalloc(&words, 1000));
    OK(cudaMemset((void *)words, 0, 1000));
    OK(cudaStreamCreate(&stream));
    snprintf(code, sizeof code, ".entry %s(.param .u64 steps, .param .u64 words, .param .u32 count)\n", name);
    OK(cuModuleLoadData(&module, code));
    OK(cuModuleGetFunction(&kernel, module, name));

    CASE("blocks") LAUNCH(STORE(0, 3, 5, 1), LOAD(1, 40, 5));
    CASE("flag") LAUNCH(STORE(0, 0, 5, 1), {0, 0, GLOBAL_STEP, PLAIN_STORE, words, STORES | HAS_SCOPE, 1}, LOAD(1, 0, 5));
    CASE("values") LAUNCH(STORE(0, 0, 0, 1), STORE(0, 32, 0, 2));
    CASE("warps") LAUNCH(STORE_SHARED(0, 1), SYNC_THREADS, LOAD_SHARED(33), STORE_SHARED(0, 2));
    CASE("lanes") LAUNCH(STORE_SHARED(0, 1), LOAD_SHARED(1));
    CASE("lane_overwrites") LAUNCH(LOAD_SHARED(1), STORE_SHARED(0, 1));
    CASE("lane_then_warp") LAUNCH(LOAD_SHARED(1), STORE_SHARED(0, 1), LOAD_SHARED(32));
    CASE("atomic") LAUNCH(STORE(0, 0, 0, 0), {1, 0, GLOBAL_STEP, PLAIN_LOAD, words, LOADS | STORES, 0});
    CASE("copy") LAUNCH({0, 0, COPY_STEP, SHARED_STORE, SHARED + 8, 0, 0}, SYNC_THREADS, LOAD_SHARED(32));
    CASE("stray") LAUNCH(STORE(0, 0, 250, 1), STORE(0, 3, 5, 1), LOAD(1, 40, 5));
    CASE("volatile_global") LAUNCH({0, 0, GLOBAL_STEP, 0x40, words, STORES | HAS_SCOPE, 1}, {1, 0, GLOBAL_STEP, 0x30, words, LOADS | HAS_SCOPE, 0});
    CASE("volatile_shared") LAUNCH({0, 0, SHARED_STEP, 0x90, SHARED, STORES, 1}, {0, 32, SHARED_STEP, 0xa0, SHARED, LOADS, 0});
    CASE("lawful") {
        LAUNCH(STORE(0, 0, 0, 7), STORE(1, 0, 0, 7), LOAD(1, 0, 0), STORE(0, 0, 1, 1), STORE(1, 0, 2, 2));
        LAUNCH(LOAD(1, 0, 1), STORE_SHARED(0, 1), SYNC(SYNC_WARP_STEP, 0), LOAD_SHARED(1), SYNC_THREADS, STORE_SHARED(32, 2));
        LAUNCH({0, 0, COPY_STEP, SHARED_STORE, SHARED + 8, 0, 0}, SYNC(WAIT_STEP, 0), SYNC_THREADS, LOAD_SHARED(32));
    }
    CASE("many") {
        static Step steps[2 * 128 * 8];
        for (unsigned at = 0; at < sizeof steps / sizeof *steps; at += 2) {
            steps[at] = (Step)LOAD(at / 2 % 2, at / 4 % 64, at / 256);
            steps[at + 1] = (Step)STORE(at / 2 % 2, at / 4 % 64, at / 256, at);
            steps[at + 1].offset = PLAIN_LOAD;
        }
        Step *uploaded = upload(steps, sizeof steps);
        for (int turn = 0; turn < 50; turn++) launch(uploaded, sizeof steps / sizeof *steps);
    }
    // Only the last of the graph's kernels has a race. The first two use one word from different blocks.
    CASE("replayed") {
        Step *steps = UPLOAD(STORE(0, 0, 0, 1), LOAD(1, 0, 0), STORE(0, 0, 1, 1), LOAD(1, 0, 1));
        OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
        launch(steps, 1), launch(steps + 1, 1), launch(steps + 2, 2);
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
        for (int replay = 0; replay < 3; replay++) OK(cuGraphLaunch(executable, stream));
    }
    OK(cudaDeviceSynchronize());
    CHECK(is_way_known);
}
