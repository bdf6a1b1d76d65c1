// Prints the version of the runtime that its calls reach.
#include "../support.h"

void work(void) {
    char *buffer;
    int version;
    OK(cudaMalloc(&buffer, 100));
    OK(cudaFree(buffer));
    OK(cudaRuntimeGetVersion(&version));
    printf("%d\n", version);
}
