// A kernel reaches a freed buffer through two uploaded tables.
// RULE: dangling-nested-pointer
#include "../cuda_support.cuh"

__global__ void fill(int ***root) { root[0][0][threadIdx.x] = 1; }

int main() {
    int *first, *second, **table, ***root;
    OK(cudaMalloc(&first, 400));
    OK(cudaMalloc(&second, 400));
    OK(cudaMalloc(&table, sizeof *table));
    OK(cudaMalloc(&root, sizeof *root));
    OK(cudaMemcpy(table, &first, sizeof first, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(root, &table, sizeof table, cudaMemcpyHostToDevice));
    OK(cudaFree(first));
#ifdef FIXED
    OK(cudaMemcpy(table, &second, sizeof second, cudaMemcpyHostToDevice));
#endif
    fill<<<1, 100>>>(root); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFree(root));
    OK(cudaFree(table));
    OK(cudaFree(second));
}
