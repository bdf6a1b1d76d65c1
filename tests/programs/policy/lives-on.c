// Makes a mistake, and then lives on until its input ends.
// With -DLIBRARY, it is instead a library that frees a buffer twice, and then hands it to the program.
#include "../support.h"

#ifdef LIBRARY
void *free_twice(void) {
    char *buffer;
    OK(cudaMalloc(&buffer, 64));
    cudaFree(buffer);
    cudaFree(buffer);
    return buffer;
}
#else
void *free_twice(void);

int main(int count, char **arguments) {
    CHECK(count == 2);
    enter_primary_context();
    if (!strcmp(arguments[1], "faults")) {
        Handle module, fault = load_kernel(&module, "fault");
        OK(cuLaunchKernel(fault, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
        CHECK(cuCtxSynchronize() == ILLEGAL_ADDRESS);
    } else {
        cudaFree(free_twice());
    }
    while (getchar() != EOF) {}
}
#endif
