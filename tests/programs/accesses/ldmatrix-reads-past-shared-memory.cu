// Four matrices are loaded from room for two. Loading two is right, whatever the upper lanes' addresses are.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../copies.cuh"

__global__ void fragments(unsigned *result) {
    __shared__ uint4 rows[16];
    if (threadIdx.x < 16) rows[threadIdx.x] = {1, 2, 3, 4};
    __syncthreads();
    unsigned row = in_shared(rows) + 16 * threadIdx.x, a, b, c = 0, d = 0;
    if (IS_FIXED) asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(row));
    else asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row));
    result[threadIdx.x] = a + b + c + d;
}

int main() {
    unsigned *result;
    OK(cudaMalloc(&result, 32 * sizeof *result));
    fragments<<<1, 32>>>(result); // BUG
    return cudaDeviceSynchronize() != cudaSuccess;
}
