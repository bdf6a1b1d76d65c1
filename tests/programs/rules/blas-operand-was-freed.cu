// A matrix is freed before the multiplication that reads it.
// RULE: use-after-free
// LINK: -lcublas
#include "../cuda_support.cuh"
#include <cublas_v2.h>

int main() {
    const int n = 30, bytes = n * n * sizeof(float);
    float *a, *b, *c, one = 1, zero = 0;
    cublasHandle_t blas;
    OK(cublasCreate(&blas));
    OK(cudaMalloc(&a, bytes));
    OK(cudaMalloc(&b, bytes));
    OK(cudaMalloc(&c, bytes));
    OK(cudaMemset(a, 0, bytes));
    OK(cudaMemset(b, 0, bytes));
    OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n));
    OK(cudaDeviceSynchronize());
    OK(cudaFree(b));
#ifdef FIXED
    b = a;
#endif
    OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cublasDestroy(blas));
    OK(cudaFree(a));
    OK(cudaFree(c));
}
