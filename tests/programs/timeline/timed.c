// Launches and a memset on two streams. With an argument, the program then starts a profiler of its own.
#include "../support.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    Handle stream, subscriber;
    char *buffer;
    OK(cudaStreamCreate(&stream));
    OK(cudaMalloc(&buffer, 100));
    OK(cudaMemsetAsync(buffer, 0, 100, stream));
    for (int step = 0; step < 3; step++) OK(poke(buffer, step, stream));
    OK(cudaDeviceSynchronize());
    if (count > 1) {
        int (*subscribe)(Handle *, void *, void *) = dlsym(dlopen(arguments[1], RTLD_NOW), "cuptiSubscribe");
        OK(subscribe(&subscriber, 0, 0));
    }
    OK(poke(buffer, 0, 0));
}
