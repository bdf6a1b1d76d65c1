// The vector that a wide sparse matrix multiplies has one element for each row, not for each column.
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
    const int rows = 2, columns = 6, host_offsets[] = {0, 2, 3}, host_indices[] = {0, 5, 3};
    const float host_values[] = {1, 2, 3}, host_y[rows] = {}, one = 1, zero = 0;
#ifdef FIXED
    const float host_x[columns] = {};
#else
    const float host_x[rows] = {};
#endif
    void *offsets = upload(host_offsets), *indices = upload(host_indices), *values = upload(host_values);
    void *x = upload(host_x), *y = upload(host_y), *workspace;
    cusparseHandle_t sparse;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t input, output;
    const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    size_t bytes;
    OK(cusparseCreate(&sparse));
    OK(cusparseCreateCsr(&matrix, rows, columns, 3, offsets, indices, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    OK(cusparseCreateDnVec(&input, columns, x, CUDA_R_32F));
    OK(cusparseCreateDnVec(&output, rows, y, CUDA_R_32F));
    OK(cusparseSpMV_bufferSize(sparse, plain, &one, matrix, input, &zero, output, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes));
    OK(cudaMalloc(&workspace, bytes ? bytes : 1));
    OK(cusparseSpMV(sparse, plain, &one, matrix, input, &zero, output, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, workspace)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cusparseDestroyDnVec(input));
    OK(cusparseDestroyDnVec(output));
    OK(cusparseDestroySpMat(matrix));
    OK(cusparseDestroy(sparse));
    for (void *buffer : {offsets, indices, values, x, y, workspace}) OK(cudaFree(buffer));
}
