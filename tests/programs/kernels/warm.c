// Does something new after it has long repeated one launch. The argument names what.
#include "../kernels.h"
#include "../ways.h"
#include <stdbool.h>

enum { REPEATS = 1000 };
static Handle module, kernel;
static char *buffer;

static void poke_with(unsigned blocks, void *pointer, long long offset, Handle stream) {
    OK(cuLaunchKernel(kernel, blocks, 1, 1, 1, 1, 1, 0, stream, (void *[]){&pointer, &offset}, 0));
}

// The old shape then runs in a module that is patched again.
static void new_shape(void) {
    poke_with(2, buffer, 1000, 0);
    poke_with(1, buffer, -1, 0);
}

static void reloaded(void) {
    Handle before = kernel;
    OK(cudaDeviceSynchronize());
    OK(cuModuleUnload(module));
    CHECK((kernel = load_kernel(&module, "poke")) == before);
    poke_with(1, buffer, 1000, 0);
}

static void read_word(bool is_written) {
    unsigned *sum = device_word(0), *term;
    OK(cudaMalloc(&term, sizeof *term));
    if (is_written) poke_with(1, term, 0, 0);
    OK(LAUNCH(add, 0, sum, term));
}

static void reads_written(void) { read_word(true); }
static void reads_unwritten(void) { read_word(false); }

static void captured(void) {
    Handle stream = new_stream(0), graph, executable;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    poke_with(1, buffer, 0, stream);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int replay = 0; replay < 2; replay++) OK(cuGraphLaunch(executable, stream));
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {
        WAY(new_shape), WAY(reloaded), WAY(reads_written), WAY(reads_unwritten), WAY(captured), {0},
    };
    char *first;
    OK(cudaMalloc(&first, 512));
    OK(cudaMalloc(&buffer, 1000));
    kernel = load_kernel(&module, "poke");
    for (int launch = 0; launch < REPEATS; launch++) poke_with(1, buffer, launch, 0);
    run_way(WAYS, count, arguments);
    return cudaDeviceSynchronize();
}
