// A freed row is cleared from a pointer table, but not from the table's copy on the device.
// RULE: dangling-nested-pointer
#include "../cuda_support.cuh"

__global__ void fill(int **rows) {
    if (int *row = rows[blockIdx.x]) row[threadIdx.x] = 1;
}

int main() {
    int *rows[3], **original, **copy;
    for (int *&row : rows) OK(cudaMalloc(&row, 400));
    OK(cudaMalloc(&original, sizeof rows));
    OK(cudaMalloc(&copy, sizeof rows));
    OK(cudaMemcpy(original, rows, sizeof rows, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(copy, original, sizeof rows, cudaMemcpyDeviceToDevice));
    OK(cudaFree(rows[1]));
    OK(cudaMemset(original + 1, 0, sizeof *original));
#ifdef FIXED
    OK(cudaMemcpy(copy, original, sizeof rows, cudaMemcpyDeviceToDevice));
#endif
    fill<<<3, 100>>>(copy); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFree(copy));
    OK(cudaFree(original));
    OK(cudaFree(rows[0]));
    OK(cudaFree(rows[2]));
}
