// Another tool's preloaded library, which wraps dlsym and counts what it sees.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

void *dlsym(void *library, const char *name) {
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    if (!strcmp(name, "cuGetProcAddress_v2")) puts("seen");
    return next(library, name);
}
