// A kernel is given a struct again and again, and the last launch faults.
#include "../support.h"
#include <sys/mman.h>

static const char FAULT[] = ".visible .entry fault(.param .u64 members[24]) {}";
static const char HARMLESS[] = ".visible .entry read(.param .u64 members[24]) {}";

int main(void) {
    Handle modules[2], fault, harmless;
    char *device, *heap = malloc(64), stack[8];
    char *reserved = mmap(0, 8 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(cudaMalloc(&device, 256));
    OK(cuModuleLoadData(&modules[0], FAULT));
    OK(cuModuleLoadData(&modules[1], HARMLESS));
    OK(cuModuleGetFunction(&fault, modules[0], "fault"));
    OK(cuModuleGetFunction(&harmless, modules[1], "read"));
    void *members[24] = {device, heap, reserved + 4 * MIB, (void *)12345678, [23] = stack};
    for (int count = 0; count < 3; count++) OK(cuLaunchKernel(harmless, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){members}, 0));
    cuLaunchKernel(fault, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){members}, 0);
    cudaDeviceSynchronize();
}
