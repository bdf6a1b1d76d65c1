// With -DLIBRARY, a library with its own copy of NVTX. Otherwise a program that has each library in its arguments make a range.
#include "../support.h"
#include <dlfcn.h>

#ifdef LIBRARY
#include <nvtx3/nvToolsExt.h>

void make_range(const char *name) { nvtxRangePushA(name), nvtxRangePop(); }
#else
int main(int count, char **arguments) {
    enter_primary_context();
    for (int at = 1; at < count; at++) {
        void (*make_range)(const char *) = dlsym(dlopen(arguments[at], RTLD_NOW), "make_range");
        make_range(arguments[at]);
    }
}
#endif
