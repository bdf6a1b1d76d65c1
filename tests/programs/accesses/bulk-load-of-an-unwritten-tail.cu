// The source is cleared with a count of elements for a count of bytes, and then copied whole.
// RULE: uninitialized-read
// NEEDS: --kernels
#include "../copies.cuh"

__global__ void copy(char *target, const char *source, int bytes) {
    __shared__ alignas(16) char chunk[1024];
    __shared__ unsigned long long barrier;
    int at = blockIdx.x * sizeof chunk, rest = min(bytes - at, int(sizeof chunk));
    expect_bytes(&barrier, rest);
    load_in_bulk(chunk, source + at, rest, &barrier);
    wait_for(&barrier);
    store_in_bulk(target + at, chunk, rest);
    wait_for_stores();
}

int main() {
    char *source, *target;
    OK(cudaMalloc(&source, 1024));
    OK(cudaMalloc(&target, 1024));
    OK(cudaMemset(source, 0, IS_FIXED ? 256 * sizeof(float) : 256));
    copy<<<1, 1>>>(target, source, 1024); // BUG
    OK(cudaDeviceSynchronize());
}
