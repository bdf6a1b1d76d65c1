// One launch among many writes far outside its buffer, and only the last call hears of it.
// RULE: kernel-fault
// NEEDS: --pinpoint
#include "../support.h"

int main(void) {
    char *buffer;
    OK(cudaMalloc(&buffer, 1024));
    for (int step = 0; step < 50; step++) poke(buffer, step, 0);
#ifdef FIXED
    poke(buffer, 1023, 0);
#else
    poke(buffer, 1ll << 41, 0); // BUG
#endif
    for (int step = 0; step < 50; step++) poke(buffer, step, 0);
    cudaDeviceSynchronize();
    cudaFree(buffer);
}
