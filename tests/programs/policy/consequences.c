// Usage: consequences CASE. Each case draws several findings, which have one cause or only seem to.
#include "../kernels.h"
#include "../ways.h"

static void launch_on(unsigned *word) { LAUNCH(fill, 0, word, 7); }

int main(int count, char **arguments) {
    CHECK(count == 2);
    unsigned *first = device_word(1), *second = device_word(2), *on_host = calloc(1, sizeof *on_host);
#define CASE(name) if (is_way(arguments[1], name))
    CASE("one-object") {
        OK(cudaFree(first));
        cudaMemset(first, 0, sizeof *first);
        cudaFree(first);
    }
    CASE("two-objects") {
        OK(cudaFree(first));
        OK(cudaFree(second));
        cudaMemset(first, 0, sizeof *first);
        cudaFree(second);
    }
    CASE("fault") launch_on(on_host);
    CASE("fault-beside-a-null-pointer") {
        LAUNCH(fill, 0, 0, 7);
        launch_on(on_host);
    }
    // The first launch is wrong and harmless. The second, from the same line, runs past its allocation.
    CASE("fault-in-a-later-launch") {
        OK(cudaFree(first));
        for (volatile int round = 0; round < 2; round++) {
            poke(round ? second : first, round ? 1LL << 40 : (char *)second - (char *)first, 0);
            cudaDeviceSynchronize();
        }
    }
    cudaDeviceSynchronize();
    CHECK(is_way_known);
}
