// Loads the driver, uses it through dlsym and through cuGetProcAddress, unloads it, and does it all again.
#include "../support.h"
#include <dlfcn.h>

#define FIND(name) ((__typeof__(name) *)dlsym(driver, #name))

int main(void) {
    for (int round = 0; round < 2; round++) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        Handle context;
        Address first, second;
        OK(FIND(cuInit)(0));
        OK(FIND(cuCtxCreate_v2)(&context, 0, 0));
        OK(FIND(cuMemAlloc_v2)(&first, 100));

        __typeof__(cuGetProcAddress_v2) *look_up;
        __typeof__(cuMemAlloc_v2) *allocate;
        OK(FIND(cuGetProcAddress_v2)("cuGetProcAddress", (void **)&look_up, 13000, 0, 0));
        OK(look_up("cuMemAlloc", (void **)&allocate, 13000, 0, 0));
        OK(allocate(&second, 100));

        OK(FIND(cuMemFree_v2)(first));
        OK(FIND(cuMemFree_v2)(second));
        OK(FIND(cuCtxDestroy_v2)(context));
        OK(dlclose(driver));
        CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    }
}
