// The output of a cuBLASLt multiplication has room for halves, but its layout says floats.
// RULE: undersized-operand
// LINK: -lcublasLt
#include "../cuda_support.cuh"
#include <cublasLt.h>

int main() {
    const int n = 32;
#ifdef FIXED
    cudaDataType output_type = CUDA_R_16F;
#else
    cudaDataType output_type = CUDA_R_32F;
#endif
    void *a, *b, *d;
    float one = 1, zero = 0;
    cublasLtHandle_t blas;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t input, output;
    OK(cublasLtCreate(&blas));
    for (void **matrix : {&a, &b, &d}) {
        OK(cudaMalloc(matrix, n * n * 2));
        OK(cudaMemset(*matrix, 0, n * n * 2));
    }
    OK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatrixLayoutCreate(&input, CUDA_R_16F, n, n, n));
    OK(cublasLtMatrixLayoutCreate(&output, output_type, n, n, n));
    OK(cublasLtMatmul(blas, product, &one, a, input, b, input, &zero, d, output, d, output, nullptr, nullptr, 0, 0)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cublasLtMatrixLayoutDestroy(input));
    OK(cublasLtMatrixLayoutDestroy(output));
    OK(cublasLtMatmulDescDestroy(product));
    OK(cublasLtDestroy(blas));
    for (void *matrix : {a, b, d}) OK(cudaFree(matrix));
}
