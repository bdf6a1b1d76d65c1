// A simulated runtime. Like NVIDIA's, it loads the driver at its first call and gets every function from cuGetProcAddress.
#include "cuda_api.h"
#include "system.h"
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#ifndef VERSION
#define VERSION 13000
#endif

enum { INSUFFICIENT_DRIVER = 35 };

#define POINTER(name, version, ...) int (*name)(__VA_ARGS__);
static struct { DRIVER_FUNCTIONS(POINTER) } driver;
static int unusable = INSUFFICIENT_DRIVER;
static Handle contexts[2];
static _Thread_local int device;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int last_error;

static void shut_down(void) {
    unusable = DEINITIALIZED;
    for (int at = 0; at < 2; at++)
        if (contexts[at]) driver.cuDevicePrimaryCtxRelease(at);
}

static void load(void) {
    void *library = open_driver();
    if (!library) return;
    driver.cuGetProcAddress = find_function(library, "cuGetProcAddress_v2");
#define LOOK_UP(name, ...) driver.cuGetProcAddress(#name, (void **)&driver.name, VERSION, 0, 0);
    DRIVER_FUNCTIONS(LOOK_UP)
    atexit(shut_down);
    unusable = driver.cuInit(0);
}

static int start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return unusable;
}

static int enter_context(void) {
    Handle current = 0;
    int status = start();
    if (status || (status = driver.cuCtxGetCurrent(&current)) || (current && contexts[device])) return status;
    pthread_mutex_lock(&lock);
    if (!contexts[device]) status = driver.cuDevicePrimaryCtxRetain(&contexts[device], device);
    pthread_mutex_unlock(&lock);
    return status ? status : driver.cuCtxSetCurrent(contexts[device]);
}

static int remember(int status) {
    if (status && status != NOT_READY) last_error = status;
    return status;
}

#define FORWARD(call) remember(enter_context() ?: driver.call)

int cudaGetLastError(void) {
    int status = last_error;
    last_error = 0;
    return status;
}

int cudaRuntimeGetVersion(int *version) {
    *version = VERSION;
    return remember(start());
}

int cudaSetDevice(int ordinal) {
    if (ordinal < 0 || ordinal > 1) return remember(INVALID_DEVICE);
    if (device != ordinal && !start()) driver.cuCtxSetCurrent(0);
    device = ordinal;
    return remember(enter_context());
}

int cudaDeviceReset(void) {
    int status = start() ?: driver.cuDevicePrimaryCtxReset(device);
    contexts[device] = 0;
    return remember(status);
}

int cudaGetDeviceCount(int *count) { return remember(start() ?: driver.cuDeviceGetCount(count)); }
int cudaGetDevice(int *ordinal) { return FORWARD(cuCtxGetDevice(ordinal)); }
int cudaDeviceSynchronize(void) { return FORWARD(cuCtxSynchronize()); }
int cudaMalloc(void *pointer, size_t size) { return FORWARD(cuMemAlloc(pointer, size)); }
int cudaMallocManaged(void *pointer, size_t size, unsigned flags) { return FORWARD(cuMemAllocManaged(pointer, size, flags)); }
int cudaMallocAsync(void *pointer, size_t size, Handle stream) { return FORWARD(cuMemAllocAsync(pointer, size, stream)); }
int cudaMallocHost(void *pointer, size_t size) { return FORWARD(cuMemHostAlloc(pointer, size, 0)); }
int cudaFree(void *pointer) { return FORWARD(cuMemFree((Address)pointer)); }
int cudaFreeAsync(void *pointer, Handle stream) { return FORWARD(cuMemFreeAsync((Address)pointer, stream)); }
int cudaFreeHost(void *pointer) { return FORWARD(cuMemFreeHost(pointer)); }
int cudaHostRegister(void *pointer, size_t size, unsigned flags) { return FORWARD(cuMemHostRegister(pointer, size, flags)); }
int cudaHostUnregister(void *pointer) { return FORWARD(cuMemHostUnregister(pointer)); }
int cudaMemset(void *to, int value, size_t size) { return FORWARD(cuMemsetD8((Address)to, value, size)); }
int cudaStreamCreate(Handle *stream) { return FORWARD(cuStreamCreate(stream, 0)); }
int cudaStreamDestroy(Handle stream) { return FORWARD(cuStreamDestroy(stream)); }
int cudaStreamSynchronize(Handle stream) { return FORWARD(cuStreamSynchronize(stream)); }
int cudaEventCreate(Handle *event) { return FORWARD(cuEventCreate(event, 0)); }
int cudaEventDestroy(Handle event) { return FORWARD(cuEventDestroy(event)); }
int cudaEventRecord(Handle event, Handle stream) { return FORWARD(cuEventRecord(event, stream)); }
int cudaEventQuery(Handle event) { return FORWARD(cuEventQuery(event)); }
int cudaEventSynchronize(Handle event) { return FORWARD(cuEventSynchronize(event)); }
int cudaEventElapsedTime(float *time, Handle start, Handle end) { return FORWARD(cuEventElapsedTime(time, start, end)); }

int cudaMemsetAsync(void *to, int value, size_t size, Handle stream) {
    return FORWARD(cuMemsetD8Async((Address)to, value, size, stream));
}

int cudaMalloc3D(Pitched *result, Extent extent) {
    *result = (Pitched){.width = extent.width, .height = extent.height};
    return FORWARD(cuMemAllocPitch((Address *)&result->pointer, &result->pitch, extent.width, extent.height * extent.depth, 4));
}

int cudaMemset3D(Pitched to, int value, Extent extent) {
    return FORWARD(cuMemsetD8((Address)to.pointer, value, to.pitch * to.height * extent.depth));
}

int cudaMemcpy(void *to, const void *from, size_t size, int kind) {
    switch (kind) {
    case HOST_TO_DEVICE: return FORWARD(cuMemcpyHtoD((Address)to, from, size));
    case DEVICE_TO_HOST: return FORWARD(cuMemcpyDtoH(to, (Address)from, size));
    case DEVICE_TO_DEVICE: return FORWARD(cuMemcpyDtoD((Address)to, (Address)from, size));
    default: return FORWARD(cuMemcpy((Address)to, (Address)from, size));
    }
}

// `function` is a driver handle here.
int cudaLaunchKernel(const void *function, dim3 g, dim3 b, void **parameters, size_t shared, Handle stream) {
    return FORWARD(cuLaunchKernel((Handle)function, g.x, g.y, g.z, b.x, b.y, b.z, shared, stream, parameters, 0));
}
