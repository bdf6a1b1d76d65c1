// Correct programs in which something else goes on beside a launch. The argument names one.
#include "../kernels.h"
#include "../ways.h"
#include <pthread.h>
#include <stdint.h>

enum { THREADS = 4, LAUNCHES = 3000 };
static Handle context, module, kernel;
static char *buffer;

static void run_threads(void *(*work)(void *)) {
    pthread_t all[THREADS];
    for (uintptr_t at = 0; at < THREADS; at++) OK(pthread_create(&all[at], 0, work, (void *)at));
    for (int at = 0; at < THREADS; at++) OK(pthread_join(all[at], 0));
}

// Each new shape has the module patched again.
static void *change_shapes(void *number) {
    long long offset = (uintptr_t)number;
    OK(cuCtxSetCurrent(context));
    for (int launch = 0; launch < LAUNCHES; launch++)
        OK(cuLaunchKernel(kernel, 1 + launch / 500, 1 + offset, 1, 1, 1, 1, 0, 0, (void *[]){&buffer, &offset}, 0));
    return 0;
}

static void threads(void) {
    kernel = load_kernel(&module, "poke");
    run_threads(change_shapes);
}

// Each thread's kernel uses the last byte of another amount of shared memory.
static void *use_all_shared(void *number) {
    long long last = 100 * (uintptr_t)number;
    OK(cuCtxSetCurrent(context));
    for (int launch = 0; launch < LAUNCHES; launch++) OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, last + 1, 0, (void *[]){&last}, 0));
    return 0;
}

static void shared_sizes(void) {
    OK(cuModuleLoadData(&module, ".entry poke_shared(.param .u64 offset)"));
    OK(cuModuleGetFunction(&kernel, module, "poke_shared"));
    run_threads(use_all_shared);
}

static void beside_waiting_kernel(void) {
    unsigned *flag;
    OK(cudaMallocHost(&flag, sizeof *flag));
    *flag = 0;
    OK(LAUNCH(spin, new_stream(NON_BLOCKING), flag));
    for (int launch = 0; launch < 100; launch++) OK(poke(buffer, 0, 0));
    *flag = 1;
}

// Only `fill` is meant to be checked, and the graph has another kernel of its module.
static void unchosen_in_graph(void) {
    unsigned *word = (unsigned *)buffer;
    Handle stream = new_stream(0), graph, executable;
    OK(LAUNCH(fill, stream, word, 1));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(add, stream, word, word));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int launch = 0; launch < 100; launch++) OK(LAUNCH(add, stream, word, word));
    OK(cuGraphLaunch(executable, stream));
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {
        WAY(threads), WAY(shared_sizes), WAY(beside_waiting_kernel), WAY(unchosen_in_graph), {0},
    };
    OK(cudaMalloc(&buffer, 1000));
    OK(cuCtxGetCurrent(&context));
    run_way(WAYS, count, arguments);
    return cudaDeviceSynchronize();
}
