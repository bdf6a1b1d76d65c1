// Blocks spin for one of two locks before they update the same word. The locks have fences, so the kernel is only watched.
// RULE: kernel-race
// NEEDS: --races
#include "../cuda_support.cuh"
#include <cuda/atomic>

__global__ void add(int *locks, int *sum) {
#ifdef FIXED
    cuda::atomic_ref<int, cuda::thread_scope_device> lock(locks[0]);
#else
    cuda::atomic_ref<int, cuda::thread_scope_device> lock(locks[blockIdx.x % 2]);
#endif
    while (lock.exchange(1, cuda::memory_order_acquire)) {}
    *sum += blockIdx.x;
    lock.store(0, cuda::memory_order_release);
}

int main() {
    int *words;
    OK(cudaMalloc(&words, 8 << 20));
    OK(cudaMemset(words, 0, 8 << 20));
    add<<<64, 1>>>(words, words + 64); // BUG
    OK(cudaDeviceSynchronize());
}
