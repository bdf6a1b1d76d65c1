// Another tool's preloaded library, which wraps dlsym and counts what it sees.
#define _GNU_SOURCE
#include "../oldest_glibc.h"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

void *dlsym(void *library, const char *name) {
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
    if (!strcmp(name, "cuGetProcAddress_v2")) puts("seen");
    return next(library, name);
}
