// Loads and uses the runtime while other threads map memory and load libraries, and checks that their memory is intact.
#include "../support.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

static int done;

static void *map_memory(void *unused) {
    while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) {
        char *pages = mmap(0, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(pages, 7, 1 << 16);
        sched_yield();
        CHECK(pages[0] == 7 && !memcmp(pages, pages + 1, (1 << 16) - 1));
        OK(munmap(pages, 1 << 16));
    }
    return unused;
}

static void *load_libraries(void *unused) {
    while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        CHECK(dlsym(library, "cos") && !dlclose(library));
    }
    return unused;
}

int main(void) {
    pthread_t threads[2];
    void *memory;
    OK(pthread_create(&threads[0], 0, map_memory, 0) || pthread_create(&threads[1], 0, load_libraries, 0));
    void *runtime = dlopen("libcudart.so.13", RTLD_NOW);
    for (int round = 0; round < 100; round++) {
        OK(((__typeof__(&cudaMalloc))dlsym(runtime, "cudaMalloc"))(&memory, 100));
        OK(((__typeof__(&cudaFree))dlsym(runtime, "cudaFree"))(memory));
    }
    __atomic_store_n(&done, 1, __ATOMIC_RELAXED);
    return pthread_join(threads[0], 0) || pthread_join(threads[1], 0);
}
