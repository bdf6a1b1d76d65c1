// A matrix stored as k by m is multiplied without its transpose, which reads k columns of it.
// RULE: undersized-operand
// LINK: -lcublas
#include "../cuda_support.cuh"
#include <cublas_v2.h>

int main() {
    const int m = 16, n = 8, k = 64;
    float *a, *b, *c, one = 1, zero = 0;
    cublasHandle_t blas;
    OK(cublasCreate(&blas));
    OK(cudaMalloc(&a, k * m * sizeof(float)));
    OK(cudaMalloc(&b, k * n * sizeof(float)));
    OK(cudaMalloc(&c, m * n * sizeof(float)));
    OK(cudaMemset(a, 0, k * m * sizeof(float)));
    OK(cudaMemset(b, 0, k * n * sizeof(float)));
#ifdef FIXED
    cublasOperation_t operation = CUBLAS_OP_T;
#else
    cublasOperation_t operation = CUBLAS_OP_N;
#endif
    OK(cublasSgemm(blas, operation, CUBLAS_OP_N, m, n, k, &one, a, k, b, k, &zero, c, m)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cublasDestroy(blas));
    for (float *matrix : {a, b, c}) OK(cudaFree(matrix));
}
