// Kernels in a green context use memory of the primary context, which reads their result once the green one is gone.
// RULE: out-of-bounds
// NEEDS: --kernels
#include "../copies.cuh"

__global__ void fill(int *values) { values[threadIdx.x] = 1; }
__global__ void add(int *sums, const int *values) { sums[threadIdx.x] += values[threadIdx.x]; }

int main() {
    int *values, *sums;
    CUcontext primary, context;
    CUdevResource all, part;
    CUdevResourceDesc description;
    CUgreenCtx green;
    unsigned parts = 1;
    OK(cudaMalloc(&values, 100 * sizeof *values));
    OK(cudaMalloc(&sums, 100 * sizeof *sums));
    OK(cuCtxGetCurrent(&primary));
    OK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevSmResourceSplitByCount(&part, &parts, &all, nullptr, 0, 16));
    OK(cuDevResourceGenerateDesc(&description, &part, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxSetCurrent(context));
    fill<<<1, 100>>>(sums);
    fill<<<1, IS_FIXED ? 100 : 101>>>(values); // BUG
    OK(cudaDeviceSynchronize());
    CUstream stream;
    OK(cuCtxSetCurrent(primary));
    OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    add<<<1, 100, 0, stream>>>(sums, values);
    OK(cuStreamSynchronize(stream));
    OK(cuStreamDestroy(stream));
    OK(cuGreenCtxDestroy(green));
    add<<<1, 100>>>(sums, values);
    OK(cudaDeviceSynchronize());
}
