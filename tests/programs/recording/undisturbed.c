// Prints what a tracer could disturb, and passes pointers that the driver refuses without reading them.
#include "../support.h"
#include <errno.h>

#define SHOW(call)                                    \
    do {                                              \
        errno = EDOM;                                 \
        int status = call, after = errno;             \
        printf("%s: %d %d\n", #call, status, after);  \
    } while (0)

int main(void) {
    Handle module, function, context;
    void *wild = (void *)0x10000, *parameters[] = {0, wild};
    SHOW(cuMemcpy2D_v2(wild));
    SHOW(cuLaunchKernelEx(wild, wild, wild, wild));
    SHOW(cuModuleGetFunction(&function, wild, wild));
    SHOW(cuInit(0));
    SHOW(cuCtxGetCurrent(&context));
    CHECK(!context);
    SHOW(cudaSetDevice(5));
    SHOW(cudaSetDevice(0));
    Handle fill = load_kernel(&module, "fill");
    SHOW(cudaMalloc(0, 100));
    SHOW(cuMemcpy2D_v2(0));
    SHOW(cuLaunchKernel(fill, 0, 1, 1, 1, 1, 1, 0, 0, parameters, 0));
    SHOW(cuLaunchKernel(fill, 0, 1, 1, 1, 1, 1, 0, 0, wild, 0));
    SHOW(cuLaunchKernel(fill, 0, 1, 1, 1, 1, 1, 0, 0, 0, wild));
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
}
