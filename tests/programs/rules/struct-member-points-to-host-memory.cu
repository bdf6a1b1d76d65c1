// A struct passed by value has one member that points at ordinary host memory.
// RULE: host-pointer-argument
#include "../cuda_support.cuh"

struct Job {
    float *output;
    int count;
    float *weights;
};

__global__ void apply(Job job) {
    if (threadIdx.x < job.count) job.output[threadIdx.x] = job.weights[threadIdx.x];
}

int main() {
    Job job = {nullptr, 100, nullptr};
    OK(cudaMalloc(&job.output, 400));
#ifdef FIXED
    OK(cudaHostAlloc(&job.weights, 400, cudaHostAllocMapped));
#else
    job.weights = (float *)malloc(400);
#endif
    for (int index = 0; index < job.count; index++) job.weights[index] = index;
    apply<<<1, 128>>>(job); // BUG
    OK(cudaDeviceSynchronize());
#ifdef FIXED
    OK(cudaFreeHost(job.weights));
#else
    free(job.weights);
#endif
    OK(cudaFree(job.output));
}
