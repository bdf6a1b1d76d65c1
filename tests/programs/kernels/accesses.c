// Kernels that reach memory rightly or not. The argument names one way.
#include "../kernels.h"
#include "../ways.h"

static char *buffer;

static void before_start(void) { OK(poke(buffer, -1, 0)); }

static void many_strays(void) {
    for (int launch = 0; launch < 300; launch++) OK(poke(buffer, 1000 + launch, 0));
}

static void stale_after_reuse(void) {
    char *freed, *next;
    OK(cudaMalloc(&freed, 1000));
    OK(cudaMemcpy(buffer, &freed, sizeof freed, HOST_TO_DEVICE));
    OK(cudaFree(freed));
    OK(cudaMalloc(&next, 1000));
    OK(LAUNCH(gather, 0, (unsigned *)next, (const unsigned *const *)buffer));
}

static void freed_twice(void) {
    char *next;
    OK(cudaFree(buffer));
    OK(cudaMalloc(&next, 1000));
    CHECK(cudaFree(buffer) != 0);
    OK(poke(next, 0, 0));
}

static void wild(void) {
    OK(poke(buffer, 1ll << 40, 0));
    CHECK(cudaDeviceSynchronize() != 0);
    exit(0);
}

static void replayed(void) {
    Handle stream = new_stream(0), graph, executable;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(poke(buffer, 0, stream));
    OK(poke(buffer, 1000, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int replay = 0; replay < 2; replay++) OK(cuGraphLaunch(executable, stream));
}

static void use_shared(long long offset) {
    Handle module, kernel;
    OK(cuModuleLoadData(&module, ".entry poke_shared(.param .u64 offset)"));
    OK(cuModuleGetFunction(&kernel, module, "poke_shared"));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 100, 0, (void *[]){&offset}, 0));
}

static void past_shared(void) { use_shared(100); }

// `fill` writes what `add` reads, and only `add` is meant to be checked.
static void fill_then_add(void) {
    OK(LAUNCH(fill, 0, (unsigned *)buffer, 1));
    OK(LAUNCH(add, 0, (unsigned *)buffer, (unsigned *)buffer));
}

static void correct(void) {
    use_shared(99);
    char *pinned, *managed, *early, *late;
    Address variable;
    Handle module, slow = new_stream(NON_BLOCKING), other = new_stream(NON_BLOCKING);
    OK(cudaMallocHost(&pinned, 64));
    OK(cuMemAllocManaged((Address *)&managed, 64, 1));
    OK(LAUNCH(add, 0, (unsigned *)managed, (unsigned *)pinned));

    // A warm-up adds to garbage, and its report comes before or after the sum is cleared.
    for (int waits = 0; waits < 2; waits++) {
        unsigned *sum;
        OK(cudaMalloc(&sum, sizeof *sum));
        for (int launch = 0; launch < 2; launch++) OK(LAUNCH(add, 0, sum, (unsigned *)pinned));
        if (waits) OK(cudaDeviceSynchronize());
        OK(cudaMemsetAsync(sum, 0, sizeof *sum, 0));
        download(sum);
    }

    // The driver gives a freed address to a module's variable.
    OK(cudaMalloc(&early, 64));
    OK(cudaFree(early));
    OK(cuModuleLoadData(&module, ".global .b8 counter[8]"));
    OK(cuModuleGetGlobal_v2(&variable, 0, module, "counter"));
    CHECK(variable == (Address)early);
    OK(poke((void *)variable, 0, 0));

    // Another stream tells the shadow of a free before this stream's earlier kernel has run.
    OK(cudaMallocAsync(&late, 64, slow));
    OK(poke(late, 63, slow));
    OK(cudaFreeAsync(late, slow));
    OK(poke(buffer, 0, other));
    OK(cudaStreamSynchronize(other));
    OK(cudaStreamSynchronize(slow));

    // A stream that applies old changes late does not undo what another has written.
    OK(LAUNCH(fill, other, (unsigned *)buffer + 8, 1));
    OK(cudaStreamSynchronize(other));
    OK(LAUNCH(add, new_stream(NON_BLOCKING), (unsigned *)buffer + 8, (unsigned *)buffer + 8));
    OK(cudaDeviceSynchronize());
}

static void past_stream_ordered(void) {
    char *first, *second;
    OK(cudaMallocAsync(&first, 512, 0));
    OK(cudaMallocAsync(&second, 512, 0));
    OK(poke(first, 511, 0));
    OK(poke(first, 512, 0));
    OK(cudaFreeAsync(first, 0));
}

static void after_reset(void) {
    OK(poke(buffer, 1000, 0));
    OK(cudaDeviceSynchronize());
    OK(cudaDeviceReset());
    OK(cudaMalloc(&buffer, 2000));
    Handle module, kernel = load_kernel(&module, "poke");
    for (long long offset = 1000; offset <= 2000; offset += 1000)
        OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&buffer, &offset}, 0));
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {
        WAY(before_start), WAY(many_strays), WAY(stale_after_reuse), WAY(freed_twice), WAY(wild),
        WAY(replayed), WAY(past_shared), WAY(fill_then_add), WAY(correct), WAY(after_reset),
        WAY(past_stream_ordered), {0},
    };
    char *first;
    OK(cudaMalloc(&first, 512));
    OK(cudaMalloc(&buffer, 1000));
    run_way(WAYS, count, arguments);
    return cudaDeviceSynchronize();
}
