// A stream is waited for after it was destroyed. A new stream may have the old one's handle.
// RULE: use-after-destroy
#include "../support.h"

int main(void) {
    Handle stream;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamDestroy(stream));
#ifdef FIXED
    OK(cudaStreamCreate(&stream));
#endif
    cudaStreamSynchronize(stream); // BUG
#ifdef FIXED
    OK(cudaStreamDestroy(stream));
#endif
}
