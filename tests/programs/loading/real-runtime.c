// Prints what some calls return. It is linked to NVIDIA's own runtime, which takes the simulated driver for a broken one.
#include "../support.h"

int cudaRuntimeGetVersion(int *version);

int main(void) {
    void *memory = 0;
    int version = 0, device;
    printf("%d", cudaRuntimeGetVersion(&version));
    printf(" %d", version);
    printf(" %d", cudaMalloc(&memory, 4096));
    printf(" %d", cudaMemset3D((Pitched){memory, 64, 64, 8}, 7, (Extent){32, 4, 2}));
    printf(" %d", cudaLaunchKernel(main, (dim3){2, 3, 4}, (dim3){5, 6, 7}, 0, 8, (Handle)2));
    for (int again = 0; again < 2; again++) printf(" %d", cudaGetDevice(&device));
    printf(" %d", cudaGetLastError());
}
