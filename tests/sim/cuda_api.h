// The part of CUDA that the test programs use. They build unchanged against the simulator and against NVIDIA's libraries.
#pragma once
#include <stddef.h>

typedef void *Handle;
typedef unsigned long long Address;
typedef struct { unsigned x, y, z; } dim3;
typedef struct { char bytes[64]; } IpcHandle;
typedef struct { size_t width, height, depth; } Extent;
typedef struct { void *pointer; size_t pitch, width, height; } Pitched;
typedef struct { size_t width, height; int format; unsigned channels; } ArrayShape;
typedef struct { int type; Handle object; char rest[128]; } Resource;
typedef struct { int type, handle_types, location_type, location; char rest[16]; } MemoryProperties;
typedef struct { int location_type, location, flags; } Access;
typedef struct { dim3 grid, block; unsigned shared; Handle stream; void *attributes; unsigned count; } LaunchConfig;
typedef struct { size_t x, y; int type; void *host; Address device; Handle array; size_t pitch; } Corner;
typedef struct { Corner from, to; size_t width, height; } Copy2D;
typedef struct { Handle function; dim3 grid, block; unsigned shared; void **parameters, **extra; Handle kernel, context; } KernelNode;
typedef struct { Address to; size_t pitch; unsigned value, element; size_t width, height; } MemsetNode;
typedef struct { int result; Handle node, from_node; } UpdateResult;

#define LEGACY_STREAM ((Handle)1)
#define PER_THREAD_STREAM ((Handle)2)

enum { HOST_MEMORY = 1, DEVICE_MEMORY = 2 };
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3, INFERRED = 4 };
enum { NON_BLOCKING = 1 };
enum { DISABLE_TIMING = 2 };
enum { WAIT_AT_LEAST, WAIT_EQUAL };
enum { CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED };
enum { ARRAY_RESOURCE = 0, LINEAR_RESOURCE = 2 };
enum {
    INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, DEINITIALIZED = 4, INVALID_SYMBOL = 13, INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201, INVALID_HANDLE = 400, ILLEGAL_STATE = 401, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700,
    ASSERTION_FAILED = 710,
    CONTEXT_IS_DESTROYED = 709, ALREADY_REGISTERED = 712, NOT_REGISTERED = 713, NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901, CAPTURE_MERGE = 902, CAPTURE_UNMATCHED = 903,
    CAPTURE_UNJOINED = 904, CAPTURE_ISOLATION = 905, CAPTURE_IMPLICIT = 906, CAPTURED_EVENT = 907, UPDATE_FAILURE = 910,
};

// X(name, the version suffix of its symbol, parameters...)
#define DRIVER_FUNCTIONS(X)                                                                                          \
    X(cuInit, , unsigned flags)                                                                                      \
    X(cuGetProcAddress, _v2, const char *name, void **function, int version, Address flags, int *found)              \
    X(cuProfilerStart, , void)                                                                                       \
    X(cuProfilerStop, , void)                                                                                        \
    X(cuDeviceGetCount, , int *count)                                                                                \
    X(cuDeviceGetName, , char *name, int size, int device)                                                           \
    X(cuDeviceGetAttribute, , int *value, int attribute, int device)                                                 \
    X(cuDriverGetVersion, , int *version)                                                                            \
    X(cuCoredumpSetAttributeGlobal, , int option, void *value, size_t *size)                                         \
    X(cuDevicePrimaryCtxRetain, , Handle *context, int device)                                                       \
    X(cuDevicePrimaryCtxRelease, _v2, int device)                                                                    \
    X(cuDevicePrimaryCtxReset, _v2, int device)                                                                      \
    X(cuDevicePrimaryCtxGetState, , int device, unsigned *flags, int *active)                                        \
    X(cuCtxCreate, _v2, Handle *context, unsigned flags, int device)                                                 \
    X(cuCtxDestroy, _v2, Handle context)                                                                             \
    X(cuCtxSetCurrent, , Handle context)                                                                             \
    X(cuCtxGetCurrent, , Handle *context)                                                                            \
    X(cuCtxPushCurrent, _v2, Handle context)                                                                         \
    X(cuCtxPopCurrent, _v2, Handle *context)                                                                         \
    X(cuGreenCtxCreate, , Handle *context, Handle resources, int device, unsigned flags)                             \
    X(cuCtxFromGreenCtx, , Handle *context, Handle green)                                                            \
    X(cuGreenCtxDestroy, , Handle context)                                                                           \
    X(cuStreamGetGreenCtx, , Handle stream, Handle *context)                                                         \
    X(cuCtxEnablePeerAccess, , Handle peer, unsigned flags)                                                          \
    X(cuCtxGetDevice, , int *device)                                                                                 \
    X(cuCtxSynchronize, , void)                                                                                      \
    X(cuMemAlloc, _v2, Address *pointer, size_t size)                                                                \
    X(cuMemAllocPitch, _v2, Address *pointer, size_t *pitch, size_t width, size_t height, unsigned element)          \
    X(cuMemAllocManaged, , Address *pointer, size_t size, unsigned flags)                                            \
    X(cuMemAllocAsync, , Address *pointer, size_t size, Handle stream)                                               \
    X(cuMemHostAlloc, , void **pointer, size_t size, unsigned flags)                                                 \
    X(cuMemFree, _v2, Address pointer)                                                                               \
    X(cuMemFreeAsync, , Address pointer, Handle stream)                                                              \
    X(cuMemFreeHost, , void *pointer)                                                                                \
    X(cuMemHostRegister, _v2, void *pointer, size_t size, unsigned flags)                                            \
    X(cuMemHostUnregister, , void *pointer)                                                                          \
    X(cuMemHostGetDevicePointer, _v2, Address *address, void *pointer, unsigned flags)                               \
    X(cuMemHostGetFlags, , unsigned *flags, void *pointer)                                                           \
    X(cuMemGetAllocationGranularity, , size_t *bytes, const MemoryProperties *properties, int option)                \
    X(cuMemGetAddressRange, _v2, Address *base, size_t *size, Address pointer)                                       \
    X(cuPointerGetAttributes, , unsigned count, const int *attributes, void **answers, Address pointer)              \
    X(cuMemAddressReserve, , Address *pointer, size_t size, size_t alignment, Address wanted, Address flags)         \
    X(cuMemAddressFree, , Address pointer, size_t size)                                                              \
    X(cuMemCreate, , Address *handle, size_t size, const MemoryProperties *properties, Address flags)                \
    X(cuMemRelease, , Address handle)                                                                                \
    X(cuMemRetainAllocationHandle, , Address *handle, void *pointer)                                                 \
    X(cuMemMap, , Address pointer, size_t size, size_t offset, Address handle, Address flags)                        \
    X(cuMemUnmap, , Address pointer, size_t size)                                                                    \
    X(cuMemSetAccess, , Address pointer, size_t size, const Access *access, size_t count)                            \
    X(cuIpcGetMemHandle, , IpcHandle *handle, Address pointer)                                                       \
    X(cuIpcOpenMemHandle, _v2, Address *pointer, IpcHandle handle, unsigned flags)                                   \
    X(cuIpcCloseMemHandle, , Address pointer)                                                                        \
    X(cuMemcpy, , Address to, Address from, size_t size)                                                             \
    X(cuMemcpyHtoD, _v2, Address to, const void *from, size_t size)                                                  \
    X(cuMemcpyDtoH, _v2, void *to, Address from, size_t size)                                                        \
    X(cuMemcpyDtoD, _v2, Address to, Address from, size_t size)                                                      \
    X(cuMemcpyHtoDAsync, _v2, Address to, const void *from, size_t size, Handle stream)                              \
    X(cuMemcpyDtoHAsync, _v2, void *to, Address from, size_t size, Handle stream)                                    \
    X(cuMemcpyDtoDAsync, _v2, Address to, Address from, size_t size, Handle stream)                                  \
    X(cuMemcpyAsync, , Address to, Address from, size_t size, Handle stream)                                         \
    X(cuMemsetD32, _v2, Address to, unsigned value, size_t count)                                                    \
    X(cuMemcpy2D, _v2, const Copy2D *copy)                                                                           \
    X(cuMemsetD8, _v2, Address to, unsigned char value, size_t size)                                                 \
    X(cuMemsetD8Async, , Address to, unsigned char value, size_t size, Handle stream)                                \
    X(cuStreamCreate, , Handle *stream, unsigned flags)                                                              \
    X(cuStreamDestroy, _v2, Handle stream)                                                                           \
    X(cuStreamGetFlags, , Handle stream, unsigned *flags)                                                            \
    X(cuStreamQuery, , Handle stream)                                                                                \
    X(cuStreamSynchronize, , Handle stream)                                                                          \
    X(cuStreamWaitEvent, , Handle stream, Handle event, unsigned flags)                                              \
    X(cuStreamBeginCapture, _v2, Handle stream, int mode)                                                            \
    X(cuStreamEndCapture, , Handle stream, Handle *graph)                                                            \
    X(cuStreamIsCapturing, , Handle stream, int *status)                                                             \
    X(cuThreadExchangeStreamCaptureMode, , int *mode)                                                                \
    X(cuStreamWriteValue32, _v2, Handle stream, Address address, unsigned value, unsigned flags)                     \
    X(cuStreamWaitValue32, _v2, Handle stream, Address address, unsigned value, unsigned flags)                      \
    X(cuLaunchHostFunc, , Handle stream, void (*function)(void *), void *data)                                       \
    X(cuEventCreate, , Handle *event, unsigned flags)                                                                \
    X(cuEventDestroy, _v2, Handle event)                                                                             \
    X(cuEventRecord, , Handle event, Handle stream)                                                                  \
    X(cuEventQuery, , Handle event)                                                                                  \
    X(cuEventSynchronize, , Handle event)                                                                            \
    X(cuEventElapsedTime, , float *milliseconds, Handle start, Handle end)                                           \
    X(cuModuleLoadData, , Handle *module, const void *image)                                                         \
    X(cuModuleUnload, , Handle module)                                                                               \
    X(cuModuleGetFunction, , Handle *function, Handle module, const char *name)                                      \
    X(cuModuleGetGlobal, _v2, Address *pointer, size_t *size, Handle module, const char *name)                       \
    X(cuFuncGetName, , const char **name, Handle function)                                                           \
    X(cuFuncGetParamInfo, , Handle function, size_t index, size_t *offset, size_t *size)                             \
    X(cuLaunchKernel, , Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,        \
      unsigned block_y, unsigned block_z, unsigned shared, Handle stream, void **parameters, void **extra)           \
    X(cuLaunchKernelEx, , const LaunchConfig *config, Handle function, void **parameters, void **extra)              \
    X(cuGraphCreate, , Handle *graph, unsigned flags)                                                                \
    X(cuGraphGetNodes, , Handle graph, Handle *nodes, size_t *count)                                                 \
    X(cuGraphGetEdges, _v2, Handle graph, Handle *from, Handle *to, Address *data, size_t *count)                    \
    X(cuGraphAddEmptyNode, , Handle *node, Handle graph, const Handle *after, size_t count)                          \
    X(cuGraphAddKernelNode, _v2, Handle *node, Handle graph, const Handle *after, size_t count,                      \
      const KernelNode *kernel)                                                                                      \
    X(cuGraphAddMemsetNode, , Handle *node, Handle graph, const Handle *after, size_t count,                         \
      const MemsetNode *memset, Handle context)                                                                      \
    X(cuGraphAddDependencies, , Handle graph, const Handle *from, const Handle *to, size_t count)                    \
    X(cuGraphKernelNodeSetParams, _v2, Handle node, const KernelNode *kernel)                                        \
    X(cuGraphExecKernelNodeSetParams, _v2, Handle exec, Handle node, const KernelNode *kernel)                       \
    X(cuGraphExecUpdate, _v2, Handle exec, Handle graph, UpdateResult *result)                                       \
    X(cuGraphInstantiateWithFlags, , Handle *exec, Handle graph, Address flags)                                      \
    X(cuGraphLaunch, , Handle exec, Handle stream)                                                                   \
    X(cuGraphDestroy, , Handle graph)                                                                                \
    X(cuGraphExecDestroy, , Handle exec)                                                                             \
    X(cuArrayCreate, _v2, Handle *array, const ArrayShape *shape)                                                    \
    X(cuArrayDestroy, , Handle array)                                                                                \
    X(cuTexObjectCreate, , Address *texture, const Resource *resource, const void *sampling, const void *view)       \
    X(cuTexObjectDestroy, , Address texture)                                                                         \
    X(cuTensorMapEncodeTiled, , void *map, int type, unsigned rank, void *address, const Address *sizes,             \
      const Address *strides, const unsigned *box, const unsigned *steps, int interleave, int swizzle,               \
      int promotion, int fill)                                                                                       \
    X(cuLogsDumpToMemory, , unsigned *position, char *text, size_t *size, unsigned flags)

#define DECLARE(name, version, ...) int name##version(__VA_ARGS__);
DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE

int cudaGetLastError(void);
int cudaGetDeviceCount(int *count);
int cudaGetDevice(int *device);
int cudaSetDevice(int device);
int cudaDeviceReset(void);
int cudaProfilerStart(void);
int cudaProfilerStop(void);
int cudaDeviceSynchronize(void);
int cudaRuntimeGetVersion(int *version);
int cudaMalloc(void *pointer, size_t size);
int cudaMalloc3D(Pitched *result, Extent extent);
int cudaMallocManaged(void *pointer, size_t size, unsigned flags);
int cudaMallocAsync(void *pointer, size_t size, Handle stream);
int cudaMallocHost(void *pointer, size_t size);
int cudaFree(void *pointer);
int cudaFreeAsync(void *pointer, Handle stream);
int cudaFreeHost(void *pointer);
int cudaHostRegister(void *pointer, size_t size, unsigned flags);
int cudaHostUnregister(void *pointer);
int cudaMemcpy(void *to, const void *from, size_t size, int kind);
int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, Handle stream);
int cudaMemcpyToSymbol(const void *symbol, const void *from, size_t size, size_t offset, int kind);
int cudaMemcpyFromSymbol(void *to, const void *symbol, size_t size, size_t offset, int kind);
int cudaGetSymbolAddress(void *pointer, const void *symbol);
int cudaMemset(void *to, int value, size_t size);
int cudaMemset3D(Pitched to, int value, Extent extent);
int cudaMemsetAsync(void *to, int value, size_t size, Handle stream);
int cudaStreamCreate(Handle *stream);
int cudaStreamCreateWithFlags(Handle *stream, unsigned flags);
int cudaStreamQuery(Handle stream);
int cudaStreamWaitEvent(Handle stream, Handle event, unsigned flags);
int cudaStreamDestroy(Handle stream);
int cudaStreamSynchronize(Handle stream);
int cudaEventCreate(Handle *event);
int cudaEventCreateWithFlags(Handle *event, unsigned flags);
int cudaEventDestroy(Handle event);
int cudaEventRecord(Handle event, Handle stream);
int cudaEventQuery(Handle event);
int cudaEventSynchronize(Handle event);
int cudaEventElapsedTime(float *milliseconds, Handle start, Handle end);
int cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **parameters, size_t shared, Handle stream);

// nvcc generates these calls. The simulator takes PTX for the image.
Handle __cudaRegisterFatBinary(const void *image);
void __cudaRegisterVar(Handle file, void *stand_in, const char *device_name, const char *name, int is_extern, size_t size,
                       int is_constant, int is_global);

int cublasCreate_v2(Handle *blas);
int cublasDestroy_v2(Handle blas);
int cublasSetStream_v2(Handle blas, Handle stream);
enum { POINTER_MODE_HOST, POINTER_MODE_DEVICE };
int cublasSetPointerMode_v2(Handle blas, int mode);
int cublasSaxpy_v2(Handle blas, int count, const float *alpha, const float *x, int x_step, float *y, int y_step);
