// A PTX kernel with a C name gets a freed address in a slot that held a live pointer before.
// RULE: use-after-free
#include "../cuda_support.cuh"
#include <cuda.h>

static const char ptx[] = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 target, .param .u64 value) {
    .reg .u64 %address, %word;
    ld.param.u64 %address, [target];
    ld.param.u64 %word, [value];
    st.u64 [%address], %word;
    ret;
})";

int main() {
    CUmodule module;
    CUfunction store;
    CUdeviceptr first, second;
    OK(cudaSetDevice(0));
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&store, module, "store"));
    OK(cuMemAlloc(&first, 400));
    OK(cuMemAlloc(&second, 400));
    CUdeviceptr target = first;
    unsigned long long value = 7;
    void *arguments[] = {&target, &value};
    OK(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0));
    OK(cuCtxSynchronize());
    OK(cuMemFree(first));
#ifdef FIXED
    target = second;
    value = first; // This slot has never held a pointer.
#endif
    OK(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0)); // BUG
    OK(cuCtxSynchronize());
    OK(cuMemFree(second));
    OK(cuModuleUnload(module));
}
