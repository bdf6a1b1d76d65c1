// One block of a kernel reads the word that another writes.
// RULE: kernel-race
// NEEDS: --races
// NOT ON WINDOWS: --races needs Linux
#include "../../sim/steps.h"
#include "../support.h"

int main(void) {
    // Only machine code shows that a kernel has no fence. The simulator passes this file off as the program's.
    char cubin[4096];
    snprintf(cubin, sizeof cubin, "%.*s/../../recorded/ordering-sm_90.cubin", (int)(strrchr(__FILE__, '/') - __FILE__), __FILE__);
    setenv("SIM_CUBIN", cubin, 1);

    Handle module, kernel;
    Step *uploaded;
    unsigned long long words;
    unsigned count = 2;
    OK(cudaMalloc(&words, 8));
    OK(cudaMemset((void *)words, 0, 8));
    Step steps[] = {{0, 0, GLOBAL_STEP, 0xf0, words, STORES, 1}, {1, 0, GLOBAL_STEP, 0x50, words, LOADS, 0}};
#ifdef FIXED
    steps[1].address += 4;
#endif
    OK(cudaMalloc(&uploaded, sizeof steps));
    OK(cudaMemcpy(uploaded, steps, sizeof steps, HOST_TO_DEVICE));
    OK(cuModuleLoadData(&module, ".entry plain(.param .u64 steps, .param .u64 words, .param .u32 count)\n"));
    OK(cuModuleGetFunction(&kernel, module, "plain"));
    OK(cuLaunchKernel(kernel, 2, 1, 1, 1, 1, 1, 0, 0, (void *[]){&uploaded, &words, &count}, 0)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cuModuleUnload(module));
    OK(cudaFree(uploaded));
    OK(cudaFree((void *)words));
}
