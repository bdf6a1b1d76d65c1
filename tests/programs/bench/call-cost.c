// Nanoseconds for each call, as the median of batches that fit in a ring. Usage: call-cost THREADS
#include "timing.h"
#include <pthread.h>
#include <unistd.h>

enum { BATCHES = 41, CALLS = 2000, MAX_THREADS = 64 };

static pthread_barrier_t together;
static Handle fill;
static double clock_reads[MAX_THREADS], launches[MAX_THREADS], queries[MAX_THREADS], deep_calls[MAX_THREADS];

// The pause lets the collector catch up, so that this measures the hook alone.
#define MEASURE(result, call)                                 \
    do {                                                      \
        double batches[BATCHES];                              \
        for (int batch = 0; batch < BATCHES; batch++) {       \
            usleep(15000);                                    \
            pthread_barrier_wait(&together);                  \
            double begin = now();                             \
            for (int done = 0; done < CALLS; done++) call;    \
            batches[batch] = (now() - begin) / CALLS;         \
        }                                                     \
        result = median(batches, BATCHES);                    \
    } while (0)

// With the thread's own frames, this makes 40. The simulator's cuStreamQuery takes no lock.
__attribute__((noinline)) static void measure_under(int frames, long thread, Handle stream) {
    if (frames) measure_under(frames - 1, thread, stream);
    else MEASURE(deep_calls[thread], cuStreamQuery(stream));
    __asm__ volatile("");
}

static void *measure(void *argument) {
    long thread = (long)argument;
    Handle stream, event;
    char *buffer;
    unsigned value = 1;
    dim3 one = {1, 1, 1};
    OK(cudaMalloc(&buffer, 4096));
    OK(cudaStreamCreate(&stream));
    OK(cudaEventCreate(&event));
    void *parameters[] = {&buffer, &value};
    MEASURE(clock_reads[thread], now());
    measure_under(36, thread, stream);
    MEASURE(launches[thread], cudaLaunchKernel(fill, one, one, parameters, 0, stream));
    MEASURE(queries[thread], cudaEventQuery(event));
    return 0;
}

int main(int count, char **arguments) {
    Handle module;
    pthread_t threads[MAX_THREADS];
    long wanted = count > 1 ? atoi(arguments[1]) : 1;
    CHECK(wanted > 0 && wanted <= MAX_THREADS);
    OK(cudaSetDevice(0));
    fill = load_kernel(&module, "fill");
    OK(pthread_barrier_init(&together, 0, wanted));
    for (long at = 0; at < wanted; at++) OK(pthread_create(&threads[at], 0, measure, (void *)at));
    for (long at = 0; at < wanted; at++) OK(pthread_join(threads[at], 0));
    printf("clock_gettime=%.0f driver_call_40_frames=%.0f launch=%.0f event_query=%.0f\n", median(clock_reads, wanted),
           median(deep_calls, wanted), median(launches, wanted), median(queries, wanted));
}
