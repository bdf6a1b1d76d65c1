// Another tool's preloaded library, which wraps cudaMalloc and malloc.
#define _GNU_SOURCE
#include "../support.h"
#include <dlfcn.h>

int cudaMalloc(void *pointer, size_t size) {
    printf("wrapped %zu\n", size);
    return ((__typeof__(cudaMalloc) *)dlsym(RTLD_NEXT, "cudaMalloc"))(pointer, size);
}

void *malloc(size_t size) {
    static void *(*next)(size_t);
    if (!next) next = dlsym(RTLD_NEXT, "malloc");
    return next(size);
}
