// As a DLL, it stands for cuBLAS. As a program, it gives that a matrix C which is one column short.
#include "support.h"

int cublasSgemm_v2(Handle, int, int, int m, int n, int k, float *alpha, void *a, int lda, void *b, int ldb, float *beta, void *c, int ldc);

#ifdef LIBRARY
int cublasSgemm_v2(Handle handle, int transpose_a, int transpose_b, int m, int n, int k, float *alpha, void *a, int lda, void *b, int ldb,
                   float *beta, void *c, int ldc) {
    return !(handle && !transpose_a && !transpose_b && m == lda && k == ldb && m == ldc && n == 3 && alpha == beta && a == b && c);
}
#else
int main(void) {
    void *large, *small;
    float one = 1;
    OK(cudaMalloc(&large, 4096) || cudaMalloc(&small, 8 * 2 * sizeof one));
    return cublasSgemm_v2(&one, 0, 0, 8, 3, 5, &one, large, 8, large, 5, &one, small, 8);
}
#endif
