// Uses a static runtime, and forks. The child calls CUDA, or with an argument it starts another program.
#include "../support.h"
#include <sys/wait.h>
#include <unistd.h>

// NVIDIA's runtime has the names of its errors, which the simulated one lacks.
const char ERROR_NAME[] = "cudaErrorCudartUnloading";

int main(int count, char **arguments) {
    void *memory;
    OK(cudaMalloc(&memory, 64));
    if (!fork()) _exit(count > 1 ? execvp(arguments[1], arguments + 1) : cudaFree(memory));
    return wait(0) < 0 || cudaFree(memory);
}
