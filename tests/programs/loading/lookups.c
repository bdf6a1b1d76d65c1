// What programs rely on from dlsym and dlopen. It finds the runtime through its own RUNPATH.
#define _GNU_SOURCE
#include "../support.h"
#include <dlfcn.h>

static void allocate_through(void *handle) {
    __typeof__(cudaMalloc) *allocate = dlsym(handle, "cudaMalloc");
    char *buffer;
    CHECK(allocate && !dlerror());
    OK(allocate(&buffer, 100));
}

int main(void) {
    void *self = dlopen(0, RTLD_NOW);
    CHECK(!dlsym(RTLD_DEFAULT, "cudaMalloc") && dlerror());
    CHECK(!dlsym(self, "cuInit") && dlerror());
    CHECK(dlsym(RTLD_NEXT, "puts") == (void *)puts);

    void *runtime = dlopen("libcudart.so.13", RTLD_NOW | RTLD_LOCAL);
    CHECK(runtime && !dlsym(RTLD_DEFAULT, "cudaMalloc") && dlerror());
    CHECK(!dlsym(runtime, "cudaGraphLaunch") && dlerror());
    CHECK(dlopen("libcuda.so.1", RTLD_NOW));
    allocate_through(runtime);

    CHECK(dlopen("libcudart.so.13", RTLD_NOW | RTLD_GLOBAL));
    allocate_through(RTLD_DEFAULT);
}
