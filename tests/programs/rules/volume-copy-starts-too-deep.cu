// A 3D copy starts one slice too deep, so its last slice is outside the volume.
// RULE: out-of-bounds
#include "../cuda_support.cuh"

int main() {
    char host[2][8][64] = {};
    cudaPitchedPtr volume;
    OK(cudaMalloc3D(&volume, make_cudaExtent(64, 8, 4)));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(host, 64, 64, 8);
    copy.dstPtr = volume;
    copy.extent = make_cudaExtent(64, 8, 2);
    copy.kind = cudaMemcpyHostToDevice;
#ifdef FIXED
    copy.dstPos.z = 2;
#else
    copy.dstPos.z = 3;
#endif
    OK(cudaMemcpy3D(&copy)); // BUG
    OK(cudaFree(volume.ptr));
}
