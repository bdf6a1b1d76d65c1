// A texture object is destroyed before the kernel that reads it has been waited for.
// RULE: destroyed-in-flight
#include "../cuda_support.cuh"

__global__ void sample(float *output, cudaTextureObject_t texture) {
    output[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x);
}

int main() {
    float *input, *output;
    cudaStream_t stream;
    OK(cudaMalloc(&input, 400));
    OK(cudaMalloc(&output, 400));
    OK(cudaMemset(input, 0, 400));
    OK(cudaStreamCreate(&stream));
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {input, cudaCreateChannelDesc<float>(), 400};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sample<<<1, 100, 0, stream>>>(output, texture);
    OK(cudaStreamDestroy(stream)); // Destroying a busy stream is legal.
#ifdef FIXED
    OK(cudaDeviceSynchronize());
#endif
    OK(cudaDestroyTextureObject(texture)); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFree(input));
    OK(cudaFree(output));
}
