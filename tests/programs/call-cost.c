// A benchmark: nanoseconds for each call, as the median of 21 batches. It runs on a real GPU and on the simulator.
#include "support.h"
#include <time.h>

enum { BATCHES = 21 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

#define MEASURE(name, calls, call)                                    \
    do {                                                              \
        double batches[BATCHES];                                      \
        for (int batch = 0; batch < BATCHES; batch++) {               \
            OK(cudaDeviceSynchronize());                              \
            double begin = now();                                     \
            for (int done = 0; done < (calls); done++) call;          \
            batches[batch] = (now() - begin) / (calls);               \
        }                                                             \
        qsort(batches, BATCHES, sizeof *batches, ascending);          \
        printf("%s=%.0f\n", name, batches[BATCHES / 2]);              \
    } while (0)

__attribute__((noinline)) static void measure_under(int frames, Handle event) {
    if (frames) measure_under(frames - 1, event);
    else MEASURE("driver_query_40_frames", 2000, cuEventQuery(event));
    __asm__ volatile("");
}

int main(void) {
    Handle module, stream, event;
    char *buffer;
    unsigned value = 1;
    int device;
    dim3 one = {1, 1, 1};
    OK(cudaMalloc(&buffer, 4096));
    OK(cudaStreamCreate(&stream));
    OK(cudaEventCreate(&event));
    Handle fill = load_kernel(&module, "fill");
    void *parameters[] = {&buffer, &value};
    MEASURE("clock_gettime", 2000, now());
    MEASURE("launch", 500, cudaLaunchKernel(fill, one, one, parameters, 0, stream));
    MEASURE("event_query", 2000, cudaEventQuery(event));
    MEASURE("get_device", 2000, cudaGetDevice(&device));
    MEASURE("driver_query", 2000, cuEventQuery(event));
    measure_under(36, event);
    OK(cudaEventDestroy(event));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(buffer));
}
