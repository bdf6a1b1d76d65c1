// A dense row-major matrix is described with its row count as the leading dimension.
// RULE: undersized-operand
// LINK: -lcusparse
#include "../cuda_support.cuh"
#include <cusparse.h>

template <class T, int N> static void *upload(const T (&host)[N]) {
    void *device;
    OK(cudaMalloc(&device, sizeof host));
    OK(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice));
    return device;
}

int main() {
    const int m = 2, k = 8, n = 4, host_offsets[] = {0, 2, 3}, host_indices[] = {0, 7, 3};
    const float host_values[] = {1, 2, 3}, host_b[k * n] = {}, host_c[m * n] = {}, one = 1, zero = 0;
#ifdef FIXED
    const int leading = n;
#else
    const int leading = k;
#endif
    void *offsets = upload(host_offsets), *indices = upload(host_indices), *values = upload(host_values);
    void *b = upload(host_b), *c = upload(host_c), *workspace;
    cusparseHandle_t sparse;
    cusparseSpMatDescr_t matrix;
    cusparseDnMatDescr_t input, output;
    const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    size_t bytes;
    OK(cusparseCreate(&sparse));
    OK(cusparseCreateCsr(&matrix, m, k, 3, offsets, indices, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    OK(cusparseCreateDnMat(&input, k, n, leading, b, CUDA_R_32F, CUSPARSE_ORDER_ROW));
    OK(cusparseCreateDnMat(&output, m, n, n, c, CUDA_R_32F, CUSPARSE_ORDER_ROW));
    OK(cusparseSpMM_bufferSize(sparse, plain, plain, &one, matrix, input, &zero, output, CUDA_R_32F, CUSPARSE_SPMM_ALG_DEFAULT, &bytes));
    OK(cudaMalloc(&workspace, bytes ? bytes : 1));
    OK(cusparseSpMM(sparse, plain, plain, &one, matrix, input, &zero, output, CUDA_R_32F, CUSPARSE_SPMM_ALG_DEFAULT, workspace)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cusparseDestroyDnMat(input));
    OK(cusparseDestroyDnMat(output));
    OK(cusparseDestroySpMat(matrix));
    OK(cusparseDestroy(sparse));
    for (void *buffer : {offsets, indices, values, b, c, workspace}) OK(cudaFree(buffer));
}
