// cudaFree takes managed and stream-ordered memory, but not pinned memory.
// RULE: invalid-free
#include "../support.h"

int main(void) {
    char *managed, *ordered, *pinned;
    OK(cudaMallocManaged(&managed, 4096, 1));
    OK(cudaMallocAsync(&ordered, 4096, 0));
    OK(cudaMallocHost(&pinned, 4096));
    OK(cudaStreamSynchronize(0));
    OK(cudaFree(managed));
    OK(cudaFree(ordered));
#ifdef FIXED
    OK(cudaFreeHost(pinned));
#else
    cudaFree(pinned); // BUG
#endif
}
