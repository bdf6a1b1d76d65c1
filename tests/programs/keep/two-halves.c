// Makes a mistake, makes a call for each byte of its input, and then frees an old allocation twice.
#include "../support.h"

int main(void) {
    char *old;
    OK(cudaMalloc(&old, 100));
    cudaFree(old + 1);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) OK(cudaMemset(old, 0, 100));
    OK(cudaFree(old));
    cudaFree(old);
}
