// An allocation is too large. A retry that succeeds shows that the program expected it.
// RULE: api-error
#include "../support.h"

int main(void) {
    char *buffer = 0;
    cudaMalloc(&buffer, 1ull << 50); // BUG
    CHECK(cudaGetLastError() == OUT_OF_MEMORY);
#ifdef FIXED
    OK(cudaMalloc(&buffer, 4096));
#endif
    OK(cudaFree(buffer));
}
