// The last chunk is loaded at its own length, but stored whole.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../copies.cuh"

__global__ void copy(char *target, const char *source, int bytes) {
    __shared__ alignas(16) char chunk[1024];
    __shared__ unsigned long long barrier;
    int at = blockIdx.x * sizeof chunk, rest = min(bytes - at, int(sizeof chunk));
    expect_bytes(&barrier, rest);
    load_in_bulk(chunk, source + at, rest, &barrier);
    wait_for(&barrier);
    store_in_bulk(target + at, chunk, IS_FIXED ? rest : sizeof chunk);
    wait_for_stores();
}

int main() {
    char *first, *second;
    OK(cudaMalloc(&first, 4000));
    OK(cudaMalloc(&second, 4000));
    OK(cudaMemset(first, 1, 4000));
    copy<<<4, 1>>>(second, first, 4000); // BUG
    // What a bulk copy has stored counts as written.
    if (IS_FIXED) copy<<<4, 1>>>(first, second, 4000);
    OK(cudaDeviceSynchronize());
}
