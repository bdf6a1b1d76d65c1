// A stream is still alive at a reset.
// RULE: leak
#include "../support.h"

int main(void) {
    Handle stream;
    cudaStreamCreate(&stream); // BUG
#ifdef FIXED
    OK(cudaStreamDestroy(stream));
#endif
    OK(cudaDeviceReset());
}
