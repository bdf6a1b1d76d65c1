// Makes a mistake and an allocation at its start, launches with ever new arguments, and then frees that allocation twice.
// Usage: long-run LAUNCHES. With 0 launches it never ends.
#include "../kernels.h"

int main(int count, char **arguments) {
    long launches = atol(arguments[count - 1]);
    unsigned *old, *word = device_word(0);
    Handle stream = new_stream(NON_BLOCKING);
    OK(cudaMalloc(&old, 12345)); // old
    cudaFree(word + 1); // early
    for (long at = 0; at != launches || !launches; at++) OK(LAUNCH(noise, stream));
    OK(cudaFree(old)); // freed
    cudaFree(old); // late
}
