// Looks up a query, an allocation and the driver's own lookup, and prints which library each address is in. Its own file's name says who is asking.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char *library_of(const char *name) {
    Dl_info place;
    return dladdr(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name), &place) ? strrchr(place.dli_fname, '/') + 1 : "none";
}

int main(void) {
    printf("%s %s %s", library_of("cuCtxGetCurrent"), library_of("cuMemAlloc_v2"), library_of("cuGetProcAddress_v2"));
}
