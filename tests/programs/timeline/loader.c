// A loop whose GPU has nothing to do while each batch is loaded. With -DREADS, it also reads each step's result.
#include "../kernels.h"
#include <unistd.h>

int main(void) {
    unsigned *batch = device_word(0), *sum = device_word(0), result;
    for (unsigned step = 0; step < 30; step++) {
        usleep(10000);
        OK(LAUNCH(fill, 0, batch, step)); // after the gap
        OK(LAUNCH(add, 0, sum, batch));
#ifdef READS
        for (int word = 0; word < 500; word++) OK(cudaMemcpy(&result, sum, 4, DEVICE_TO_HOST)); // new waits
#endif
        OK(cudaDeviceSynchronize()); // before the gap
    }
    OK(cudaMemcpy(&result, sum, 4, DEVICE_TO_HOST));
    CHECK(result == 435);
}
