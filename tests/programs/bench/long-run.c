// Steps like a training loop's, and then what the collector has spent on them. Usage: cutrace run -- long-run CALLS [unique]
// With `unique`, no two launches have the same arguments.
#include "timing.h"
#include <unistd.h>

enum { BUFFERS = 64, LAUNCHES = 395, CALLS_IN_A_STEP = LAUNCHES + 5 };

static long peak_kib(pid_t pid) {
    char text[256];
    long peak = 0;
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *status = fopen(text, "r");
    while (fgets(text, sizeof text, status)) sscanf(text, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

int main(int count, char **arguments) {
    CHECK(count == 2 || count == 3);
    long steps = atol(arguments[1]) / CALLS_IN_A_STEP;
    Handle module, stream, event;
    char *buffers[BUFFERS], *scratch;
    dim3 one = {1, 1, 1};
    for (int at = 0; at < BUFFERS; at++) OK(cudaMalloc(&buffers[at], 4096));
    OK(cudaStreamCreate(&stream));
    OK(cudaEventCreate(&event));
    Handle fill = load_kernel(&module, "fill");
    for (long step = 0; step < steps; step++) {
        OK(cudaMalloc(&scratch, 4096));
        OK(cudaMemsetAsync(scratch, 0, 4096, stream));
        for (unsigned at = 0; at < LAUNCHES; at++) {
            unsigned value = count == 3 ? step * LAUNCHES + at : at;
            OK(cudaLaunchKernel(fill, one, one, (void *[]){&buffers[at % BUFFERS], &value}, 0, stream));
        }
        OK(cudaEventRecord(event, stream));
        OK(cudaEventSynchronize(event));
        OK(cudaFree(scratch));
    }
    // The collector works off what is left in the ring.
    usleep(200000);
    clockid_t collector;
    OK(clock_getcpuclockid(getppid(), &collector));
    double seconds = read_clock(collector) / 1e9;
    printf("cpu_seconds=%.2f launches_per_cpu_second=%.0f peak_mib=%ld\n", seconds, steps * LAUNCHES / seconds, peak_kib(getppid()) / 1024);
}
