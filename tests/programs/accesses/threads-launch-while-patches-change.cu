// Correct. Threads keep changing their shapes, so the module is patched and unpatched while others launch from it.
// NEEDS: --kernels --kernels-sample 1
#include "../cuda_support.cuh"
#include <thread>
#include <vector>

__global__ void count(int *counts, int last) {
    extern __shared__ volatile char room[];
    room[last] = 1;
    atomicAdd(counts, room[last]);
}

static void work(int *counts, int number) {
    for (int launch = 0; launch < 300; launch++) count<<<1 + launch / 60, 1 + number, 1 + 4096 * number>>>(counts, 4096 * number);
    OK(cudaGetLastError());
}

int main() {
    int *counts, total;
    OK(cudaMalloc(&counts, sizeof *counts));
    OK(cudaMemset(counts, 0, sizeof *counts));
    std::vector<std::thread> threads;
    for (int number = 0; number < 4; number++) threads.emplace_back(work, counts, number);
    for (std::thread &thread : threads) thread.join();
    OK(cudaMemcpy(&total, counts, sizeof total, cudaMemcpyDeviceToHost));
    OK(cudaFree(counts));
    return total != 60 * (1 + 2 + 3 + 4 + 5) * (1 + 2 + 3 + 4);
}
