// The table that a kernel writes through names the wrong buffer, so nothing writes the result.
// RULE: uninitialized-read
#include "../cuda_support.cuh"

__global__ void fill(int **table) { table[0][threadIdx.x] = 1; }

int main() {
    int host[100], *scratch, *result, **table;
    OK(cudaMalloc(&scratch, sizeof host));
    OK(cudaMalloc(&result, sizeof host));
    OK(cudaMalloc(&table, sizeof *table));
#ifdef FIXED
    int *target = result;
#else
    int *target = scratch;
#endif
    OK(cudaMemcpy(table, &target, sizeof target, cudaMemcpyHostToDevice));
    fill<<<1, 100>>>(table);
    OK(cudaMemcpy(host, result, sizeof host, cudaMemcpyDeviceToHost)); // BUG
    OK(cudaFree(table));
    OK(cudaFree(result));
    OK(cudaFree(scratch));
}
