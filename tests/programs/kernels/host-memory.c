// One kernel rightly uses memory from malloc, as it may on Grace. With an argument, another then faults.
#include "../kernels.h"

int main(int count, char **arguments) {
    (void)arguments;
    unsigned *word = calloc(1, sizeof *word), *buffer = device_word(0);
    OK(LAUNCH(fill, 0, word, 7));
    if (count > 1) OK(poke(buffer, 1ll << 40, 0));
    int status = cudaDeviceSynchronize();
    printf("%u, status %d", *word, status);
}
