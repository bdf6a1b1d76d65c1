// Copies fill device variables to their last byte, and a kernel's integer equals a texture that is then destroyed.
#include "../cuda_support.cuh"

__constant__ float small[3];
__constant__ int large[5000];

__global__ void sum(float *result, unsigned long long count) { *result = small[count % 3] + large[4999]; }

int main() {
    static int numbers[5000];
    float *result;
    OK(cudaMalloc(&result, 512));
    OK(cudaMemcpyToSymbol(small, numbers, sizeof small));
    OK(cudaMemcpyToSymbol(large, numbers, sizeof large));
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {result, cudaCreateChannelDesc<float>(), 512};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sum<<<1, 1>>>(result, texture);
    OK(cudaDestroyTextureObject(texture));
    OK(cudaMemcpyFromSymbol(numbers, large, sizeof large));
    OK(cudaFree(result));
}
