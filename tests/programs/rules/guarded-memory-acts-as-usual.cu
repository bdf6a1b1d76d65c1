// Textures, pitches, pointer queries, pitched copies and a reset, on memory that the checks have placed and watch.
// NEEDS: --guard --verify
#include "../cuda_support.cuh"
#include <cuda.h>

__global__ void fetch(cudaTextureObject_t texture, float *result) { *result = tex1Dfetch<float>(texture, 63); }

int main() {
    for (int life = 0; life < 2; life++) {
        float *values, *result, *grid, host[64], back[6][5] = {}, *pinned;
        size_t pitch, size;
        for (int at = 0; at < 64; at++) host[at] = at;
        OK(cudaMalloc(&values, sizeof host));
        OK(cudaMalloc(&result, sizeof *result));
        OK(cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice));
        cudaResourceDesc resource = {cudaResourceTypeLinear};
        resource.res.linear = {values, cudaCreateChannelDesc<float>(), sizeof host};
        cudaTextureDesc sampling = {};
        cudaTextureObject_t texture;
        OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
        fetch<<<1, 1>>>(texture, result);
        OK(cudaMemcpy(host, result, sizeof *result, cudaMemcpyDeviceToHost));
        CHECK(host[0] == 63);

        CUdeviceptr base;
        CUcontext owner, current;
        OK(cuMemGetAddressRange(&base, &size, (CUdeviceptr)(values + 9)));
        OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, base));
        OK(cuCtxGetCurrent(&current));
        CHECK(base == (CUdeviceptr)values && size == sizeof host && owner == current);

        OK(cudaMallocPitch(&grid, &pitch, 40, 8));
        OK(cudaMallocHost(&pinned, pitch * 8));
        OK(cudaMemset2D(grid, pitch, 0, 40, 8));
        OK(cudaMemcpy2D(grid + 1, pitch, host, 32, 12, 6, cudaMemcpyHostToDevice));
        OK(cudaMemcpy2D(back, sizeof *back, grid, pitch, sizeof *back, 6, cudaMemcpyDeviceToHost));
        OK(cudaMemcpyAsync(pinned, grid, pitch * 8, cudaMemcpyDeviceToHost));
        OK(cudaStreamSynchronize(0));
        CHECK(back[2][1] == 16 && back[2][4] == 0 && pinned[2] == 1);

        OK(cudaDestroyTextureObject(texture));
        OK(cudaFreeHost(pinned));
        OK(cudaFreeAsync(grid, 0));
        OK(cudaFree(result));
        OK(cudaFree(values));
        OK(cudaDeviceReset());
    }
}
