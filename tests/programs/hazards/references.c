// With -DLIBRARY, a library with a weak reference to CUDA, and with a variable that is named after a driver function, as
// loaders such as cuew have. Otherwise a program that checks both. It opens the library that its argument names.
#include <dlfcn.h>

#ifdef LIBRARY
extern int cuInit(unsigned) __attribute__((weak));
int (*cuCtxSynchronize)(void);

static int answer(void) { return 42; }

// Returns whether CUDA is there.
int probe(void) {
    cuCtxSynchronize = answer;
    if (cuCtxSynchronize() != 42) return 2;
    return cuInit ? 1 + cuInit(0) : 0;
}
#else
int main(int count, char **arguments) {
    int (*probe)(void) = dlsym(count > 1 ? dlopen(arguments[1], RTLD_NOW) : RTLD_DEFAULT, "probe");
    return probe();
}
#endif
