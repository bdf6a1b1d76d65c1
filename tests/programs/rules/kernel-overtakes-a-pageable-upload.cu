// cudaMemcpy from pageable memory returns before its bytes have arrived, and a non-blocking stream does not wait for them.
// RULE: stream-race
#include "../cuda_support.cuh"
#include <vector>

__global__ void negate(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= -1; }

int main() {
    std::vector<float> host(1 << 16, 1);
    const size_t bytes = host.size() * sizeof(float);
    float *values;
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaMalloc(&values, bytes));
#ifdef FIXED
    OK(cudaMemcpyAsync(values, host.data(), bytes, cudaMemcpyHostToDevice, stream));
#else
    OK(cudaMemcpy(values, host.data(), bytes, cudaMemcpyHostToDevice));
#endif
    negate<<<256, 256, 0, stream>>>(values); // BUG
    OK(cudaStreamSynchronize(stream));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(values));
}
