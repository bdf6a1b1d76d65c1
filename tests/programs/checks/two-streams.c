// A kernel faults while a second stream is busy too.
#include "../support.h"

int main(void) {
    char *first, *second;
    Handle left, right;
    OK(cudaMalloc(&first, 100));
    OK(cudaMalloc(&second, 200));
    OK(cudaStreamCreate(&left));
    OK(cudaStreamCreate(&right));
    for (int step = 0; step < 3; step++) poke(first, step, left);
    poke(first + 8, 1l << 41, left);
    for (int step = 0; step < 2; step++) poke(second, step, right);
    for (int step = 0; step < 4; step++) poke(first, step, left);
    cudaDeviceSynchronize();
}
