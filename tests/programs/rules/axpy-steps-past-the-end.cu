// A vector is one element too short for its increment.
// RULE: undersized-operand
// LINK: -lcublas
#include "../cuda_support.cuh"
#include <cublas_v2.h>

int main() {
    const int n = 100, step = 3;
#ifdef FIXED
    const int length = (n - 1) * step + 1;
#else
    const int length = (n - 1) * step;
#endif
    double *x, *y, two = 2;
    cublasHandle_t blas;
    OK(cublasCreate(&blas));
    OK(cudaMalloc(&x, length * sizeof(double)));
    OK(cudaMalloc(&y, n * sizeof(double)));
    OK(cudaMemset(x, 0, length * sizeof(double)));
    OK(cudaMemset(y, 0, n * sizeof(double)));
    OK(cublasDaxpy(blas, n, &two, x, step, y, 1)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cublasDestroy(blas));
    OK(cudaFree(x));
    OK(cudaFree(y));
}
