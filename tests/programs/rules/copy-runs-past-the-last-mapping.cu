// A copy runs from mapped into merely reserved addresses, where crossing into an adjacent mapping is legal.
// RULE: out-of-bounds
#include "../cuda_support.cuh"
#include <cuda.h>

int main() {
    OK(cudaSetDevice(0));
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    size_t page;
    CUdeviceptr base;
    OK(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&base, 3 * page, 0, 0, 0));
    for (int index = 0; index < 2; index++) {
        CUmemGenericAllocationHandle handle;
        OK(cuMemCreate(&handle, page, &properties, 0));
        OK(cuMemMap(base + index * page, page, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemSetAccess(base, 2 * page, &access, 1));
    char host[1024] = {};
#ifdef FIXED
    CUdeviceptr boundary = base + page;
#else
    CUdeviceptr boundary = base + 2 * page;
#endif
    OK(cuMemcpyHtoD(boundary - 512, host, sizeof host)); // BUG
    OK(cuCtxSynchronize());
    for (int index = 0; index < 2; index++) OK(cuMemUnmap(base + index * page, page));
    OK(cuMemAddressFree(base, 3 * page));
}
