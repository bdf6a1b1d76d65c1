// One matrix is meant for the whole batch, but its stride is not zero.
// RULE: undersized-operand
// LINK: -lcublas
#include "../cuda_support.cuh"
#include <cublas_v2.h>

int main() {
    const int n = 16, size = n * n, batch = 4;
    const cublasOperation_t plain = CUBLAS_OP_N;
    const cudaDataType f16 = CUDA_R_16F, f32 = CUDA_R_32F;
    void *a, *b, *c;
    float one = 1, zero = 0;
    cublasHandle_t blas;
    OK(cublasCreate(&blas));
    OK(cudaMalloc(&a, batch * size * 2));
    OK(cudaMalloc(&b, size * 2));
    OK(cudaMalloc(&c, batch * size * 4));
    OK(cudaMemset(a, 0, batch * size * 2));
    OK(cudaMemset(b, 0, size * 2));
#ifdef FIXED
    long long stride = 0;
#else
    long long stride = size;
#endif
    OK(cublasGemmStridedBatchedEx(blas, plain, plain, n, n, n, &one, a, f16, n, size, b, f16, n, stride, &zero, c, f32, n, size, batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cublasDestroy(blas));
    for (void *matrix : {a, b, c}) OK(cudaFree(matrix));
}
