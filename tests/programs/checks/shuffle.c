// Seeded uploads, fills and copies of odd sizes at odd offsets, with read-backs. With an argument, one byte goes bad unseen.
#include "../support.h"

enum { BUFFERS = 4, SIZE = 9000 };

int main(int count, char **arguments) {
    char *buffers[BUFFERS], *pinned, host[SIZE];
    (void)arguments;
    for (int at = 0; at < BUFFERS; at++) {
        OK(cudaMalloc(&buffers[at], SIZE));
        OK(cudaMemset(buffers[at], at, SIZE));
    }
    OK(cudaMallocHost(&pinned, SIZE));
    for (int step = 0; step < 2000; step++) {
        int which = rand() % BUFFERS, size = 1 + rand() % (SIZE / 2), rows = 1 + rand() % 4;
        char *one = buffers[which] + rand() % (SIZE / 2), *other = buffers[(which + 1) % BUFFERS] + rand() % (SIZE / 2);
        Corner device = {.type = DEVICE_MEMORY, .device = (Address)one, .pitch = 1000};
        Corner on_host = {.type = HOST_MEMORY, .host = host, .pitch = 1001};
        for (int at = 0; at < SIZE; at++) host[at] = pinned[at] = rand();
        switch (rand() % 8) {
        case 0: OK(cudaMemcpy(one, host, size, HOST_TO_DEVICE)); break;
        case 1: OK(cuMemcpyHtoDAsync_v2((Address)one, pinned, size, 0)); break;
        case 2: OK(cuMemsetD32_v2((Address)one & -4, rand(), size / 4)); break;
        case 3: OK(cudaMemcpy(one, other, size, INFERRED)); break;
        case 4: OK(cuMemcpy2D_v2(&(Copy2D){on_host, device, size % 1000, rows})); break;
        case 5: OK(cuMemcpy2D_v2(&(Copy2D){device, on_host, size % 1000, rows})); break;
        case 6: OK(cuMemcpyDtoHAsync_v2(pinned, (Address)one, size, 0)); break;
        default: OK(cudaMemcpy(host, one, size, DEVICE_TO_HOST));
        }
        OK(cudaStreamSynchronize(0));
    }
    // The simulator's device memory is the host's.
    if (count > 1) buffers[2][4321] ^= 1;
    for (int at = 0; at < BUFFERS; at++) OK(cuMemcpyDtoHAsync_v2(pinned, (Address)buffers[at], SIZE, 0));
}
