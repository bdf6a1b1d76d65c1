// Twenty steps, of which one call site keeps its memory and another gives it back.
#include "../support.h"

int main(void) {
    char *weights[6], *kept, *scratch, host[500] = {0};
    for (int layer = 0; layer < 6; layer++) OK(cudaMalloc(&weights[layer], 1000));
    for (int step = 0; step < 20; step++) {
        OK(cudaMalloc(&kept, 100));
        OK(cudaMalloc(&scratch, step == 7 ? 50000 : 500));
        OK(cudaMemcpy(scratch, host, 500, HOST_TO_DEVICE));
        OK(cudaMemcpy(kept, scratch, 100, INFERRED));
        OK(poke(kept, 0, 0));
        OK(cudaMemcpy(host, kept, 10, DEVICE_TO_HOST));
        OK(cudaFree(scratch));
    }
}
