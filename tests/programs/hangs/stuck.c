// Gets stuck in the way that its argument names, until its standard input ends.
#include "../kernels.h"
#include "../ways.h"
#include <pthread.h>
#include <unistd.h>

static unsigned *gate, *word;
static Handle first, second, event;

static void *open_gate_at_end_of_input(void *unused) {
    while (getchar() != EOF) continue;
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    return unused;
}

static void wait_for_gate(void *unused) {
    (void)unused;
    while (!__atomic_load_n(gate, __ATOMIC_ACQUIRE)) usleep(1000);
}

static void kernel(void) {
    OK(LAUNCH(fill, first, word, 1));
    OK(LAUNCH(spin, first, gate));
    OK(LAUNCH(fill, first, word, 2));
    OK(cudaStreamSynchronize(first));
}

static void through_an_event(void) {
    OK(LAUNCH(spin, first, gate));
    OK(cudaEventRecord(event, first));
    OK(cudaStreamWaitEvent(second, event, 0));
    OK(LAUNCH(fill, second, word, 1));
    OK(cudaEventRecord(event, second));
    OK(cudaEventSynchronize(event));
}

static void beside_another_stream(void) {
    OK(cuStreamWaitValue32_v2(first, (Address)gate, 1, 0));
    OK(LAUNCH(spin, second, gate));
    OK(cudaStreamSynchronize(second));
}

static void host_function(void) {
    OK(LAUNCH(fill, first, word, 1));
    OK(cuLaunchHostFunc(first, wait_for_gate, 0));
    OK(cudaStreamSynchronize(first));
}

static void value(void) {
    OK(cuStreamWaitValue32_v2(first, (Address)gate, 1, 0));
    OK(LAUNCH(fill, first, word, 1));
    OK(cudaDeviceSynchronize());
}

static void value_written_behind_its_wait(void) {
    OK(cuStreamWaitValue32_v2(first, (Address)gate, 1, 0));
    OK(cuStreamWriteValue32_v2(first, (Address)gate, 1, 0));
    OK(cudaStreamSynchronize(first));
}

static void polling(void) {
    OK(LAUNCH(spin, first, gate));
    while (cudaStreamQuery(first)) usleep(1000);
}

static void graph(void) {
    Handle captured, executable;
    OK(cuStreamBeginCapture_v2(first, CAPTURE_GLOBAL));
    OK(LAUNCH(spin, first, gate));
    OK(cuStreamEndCapture(first, &captured));
    OK(cuGraphInstantiateWithFlags(&executable, captured, 0));
    OK(cuGraphLaunch(executable, first));
    OK(cudaStreamSynchronize(first));
}

static void first_launch(void) {
    OK(LAUNCH(spin, first, gate));
    setenv("SIM_LAZY_LOADING", "1", 1);
    OK(poke(word, 0, second));
}

static void nap(void *unused) {
    (void)unused;
    usleep(50000);
}

// One wait of five seconds, in which launches keep finishing.
static void slow_but_healthy(void) {
    for (int step = 0; step < 100; step++) {
        OK(LAUNCH(fill, first, word, step));
        OK(cuLaunchHostFunc(first, nap, 0));
    }
    OK(cudaStreamSynchronize(first));
}

// A kernel runs for long on purpose, and the host has other things to do.
static void persistent_kernel(void) {
    unsigned *stop = gate + 1;
    OK(LAUNCH(spin, first, stop));
    CHECK(cudaStreamQuery(first));
    sleep(4);
    *stop = 1;
    OK(cudaStreamSynchronize(first));
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {
        WAY(kernel), WAY(through_an_event), WAY(beside_another_stream), WAY(host_function), WAY(value),
        WAY(value_written_behind_its_wait), WAY(polling), WAY(graph), WAY(first_launch), WAY(slow_but_healthy), WAY(persistent_kernel), {0},
    };
    pthread_t opener;
    OK(cudaMallocHost(&gate, 2 * sizeof *gate));
    gate[0] = gate[1] = 0;
    word = device_word(0);
    first = new_stream(NON_BLOCKING), second = new_stream(NON_BLOCKING), event = new_event();
    CHECK(!pthread_create(&opener, 0, open_gate_at_end_of_input, 0));
    run_way(WAYS, count, arguments);
    return pthread_join(opener, 0);
}
