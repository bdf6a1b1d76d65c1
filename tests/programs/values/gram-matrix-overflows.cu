// A product in cuBLAS overflows float. Scaling each entry by the diagonal then makes NaNs of the infinities.
// RULE: non-finite
// NEEDS: --values
// LINK: -lcublas
#include <cstdio>
#include <cublas_v2.h>
#include <vector>

const int N = 32;

__global__ void normalize(const float *gram, float *cosines) {
    cosines[blockIdx.x * N + threadIdx.x] = gram[blockIdx.x * N + threadIdx.x] / gram[blockIdx.x * (N + 1)];
}

int main() {
#ifdef FIXED
    std::vector<float> host(N * N, 1e10f);
#else
    std::vector<float> host(N * N, 1e20f);
#endif
    const size_t bytes = N * N * sizeof(float);
    const float one = 1, zero = 0;
    float *vectors, *gram, *cosines;
    for (float **buffer : {&vectors, &gram, &cosines}) cudaMalloc(buffer, bytes);
    cudaMemcpy(vectors, host.data(), bytes, cudaMemcpyHostToDevice);
    cublasHandle_t blas;
    cublasCreate(&blas);
    cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, N, N, N, &one, vectors, N, vectors, N, &zero, gram, N); // BUG
    normalize<<<N, N>>>(gram, cosines);
    cudaMemcpy(host.data(), cosines, bytes, cudaMemcpyDeviceToHost);
    printf("%g\n", host[1]);
    cublasDestroy(blas);
    for (float *buffer : {vectors, gram, cosines}) cudaFree(buffer);
}
