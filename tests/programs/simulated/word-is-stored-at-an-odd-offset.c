// A word is put right after a header of six bytes.
// RULE: misaligned-access
// NEEDS: --kernels
// NOT ON WINDOWS: --kernels needs Linux
#include "../kernels.h"

int main(void) {
    char *packet;
    OK(cudaMalloc(&packet, 12));
#ifdef FIXED
    OK(LAUNCH(fill, 0, (unsigned *)(packet + 8), 1));
#else
    OK(LAUNCH(fill, 0, (unsigned *)(packet + 6), 1)); // BUG
#endif
    OK(cudaDeviceSynchronize());
    OK(cudaFree(packet));
}
