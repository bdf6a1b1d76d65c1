// A kernel writes into a buffer that it was not given, and which is then copied and read back.
// RULE: memory-corrupted
// NEEDS: --verify
#include "../support.h"

int main(void) {
    char *own, *bystander, *copy, host[4096];
    for (size_t at = 0; at < sizeof host; at++) host[at] = 2 + at % 100;
    OK(cudaMalloc(&own, sizeof host));
    OK(cudaMalloc(&bystander, sizeof host));
    OK(cudaMalloc(&copy, sizeof host));
    OK(cudaMemcpy(bystander, host, sizeof host, HOST_TO_DEVICE));
#ifdef FIXED
    OK(poke(bystander, 100, 0));
#else
    OK(poke(own, bystander - own + 100, 0));
#endif
    OK(cudaMemcpy(copy + 3, bystander + 50, 1000, DEVICE_TO_DEVICE));
    OK(cudaMemcpy(host, copy, sizeof host, DEVICE_TO_HOST)); // BUG
    OK(cudaFree(own));
    OK(cudaFree(bystander));
    OK(cudaFree(copy));
}
