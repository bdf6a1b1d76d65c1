// A libcuda.so.1 whose calls do nothing and take constant time, so that whatever grows in growth.c is cutrace's doing.
#include "../../sim/cuda_api.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"

static Address next_address = 0x600000000000, next_handle = 0x500000000000;
static Handle current;

static int create(Handle *handle) { return *handle = (Handle)(next_handle += 64), 0; }

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDevicePrimaryCtxRetain(Handle *context, int device) { return create(context); }
int cuCtxSetCurrent(Handle context) { return current = context, 0; }
int cuCtxGetCurrent(Handle *context) { return *context = current, 0; }
int cuCtxSynchronize(void) { return 0; }

// No address is used twice, so that no record repeats.
int cuMemAlloc_v2(Address *pointer, size_t size) {
    *pointer = next_address;
    next_address += (size + 511) & -512;
    return 0;
}

int cuMemFree_v2(Address pointer) { return pointer % 512 ? INVALID_VALUE : 0; }
int cuStreamCreate(Handle *stream, unsigned flags) { return create(stream); }
int cuStreamSynchronize(Handle stream) { return 0; }
int cuModuleLoadData(Handle *module, const void *image) { return create(module); }
int cuModuleGetFunction(Handle *function, Handle module, const char *name) { return create(function); }
int cuFuncGetName(const char **name, Handle function) { return *name = "kernel", 0; }

// The one kernel takes two pointers and a number.
int cuFuncGetParamInfo(Handle function, size_t index, size_t *offset, size_t *size) {
    *offset = index * sizeof(Address), *size = sizeof(Address);
    return index < 3 ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, Handle stream, void **parameters, void **extra) {
    return 0;
}

int cuGraphCreate(Handle *graph, unsigned flags) { return create(graph); }
int cuGraphAddKernelNode_v2(Handle *node, Handle graph, const Handle *after, size_t count, const KernelNode *kernel) { return create(node); }
int cuGraphInstantiateWithFlags(Handle *exec, Handle graph, Address flags) { return create(exec); }
int cuGraphExecKernelNodeSetParams_v2(Handle exec, Handle node, const KernelNode *kernel) { return 0; }
int cuGraphLaunch(Handle exec, Handle stream) { return 0; }
