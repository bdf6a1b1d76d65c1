// Another tool's preloaded library, which gives the devices other numbers.
#define _GNU_SOURCE
#include "../support.h"
#include <dlfcn.h>

int cudaGetDevice(int *device) {
    int status = ((__typeof__(cudaGetDevice) *)dlsym(RTLD_NEXT, "cudaGetDevice"))(device);
    if (!status) *device += 10;
    return status;
}
