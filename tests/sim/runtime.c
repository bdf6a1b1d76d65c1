// A simulated runtime. Like NVIDIA's, it loads the driver at its first call and gets every function from cuGetProcAddress.
#include "cuda_api.h"
#include "system.h"
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef VERSION
#define VERSION 13000
#endif

enum { INSUFFICIENT_DRIVER = 35, VARIABLES = 16 };

// A `__device__` variable. Its module is loaded at its first use on each device.
typedef struct { const void *image, *stand_in; const char *name; Handle modules[2]; } Variable;

#define POINTER(name, version, ...) int (*name)(__VA_ARGS__);
static struct { DRIVER_FUNCTIONS(POINTER) } driver;
static int unusable = INSUFFICIENT_DRIVER;
static Handle contexts[2];
static _Thread_local int device;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int last_error;
static Variable variables[VARIABLES];
static int registered;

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
    for (int at = 0; at < registered; at++) variables[at].modules[device] = 0;
    return remember(status);
}

int cudaGetDevice(int *ordinal) { return FORWARD(cuCtxGetDevice(ordinal)); }

int cudaGetDeviceCount(int *count) { return remember(start() ?: driver.cuDeviceGetCount(count)); }
int cudaProfilerStart(void) { return FORWARD(cuProfilerStart()); }
int cudaProfilerStop(void) { return FORWARD(cuProfilerStop()); }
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
int cudaStreamCreateWithFlags(Handle *stream, unsigned flags) { return FORWARD(cuStreamCreate(stream, flags)); }
int cudaStreamQuery(Handle stream) { return FORWARD(cuStreamQuery(stream)); }
int cudaStreamWaitEvent(Handle stream, Handle event, unsigned flags) { return FORWARD(cuStreamWaitEvent(stream, event, flags)); }
int cudaStreamDestroy(Handle stream) { return FORWARD(cuStreamDestroy(stream)); }
int cudaStreamSynchronize(Handle stream) { return FORWARD(cuStreamSynchronize(stream)); }
int cudaEventCreate(Handle *event) { return FORWARD(cuEventCreate(event, 0)); }
int cudaEventCreateWithFlags(Handle *event, unsigned flags) { return FORWARD(cuEventCreate(event, flags)); }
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

int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, Handle stream) {
    switch (kind) {
    case HOST_TO_DEVICE: return FORWARD(cuMemcpyHtoDAsync((Address)to, from, size, stream));
    case DEVICE_TO_HOST: return FORWARD(cuMemcpyDtoHAsync(to, (Address)from, size, stream));
    case DEVICE_TO_DEVICE: return FORWARD(cuMemcpyDtoDAsync((Address)to, (Address)from, size, stream));
    default: return FORWARD(cuMemcpyAsync((Address)to, (Address)from, size, stream));
    }
}

Handle __cudaRegisterFatBinary(const void *image) { return (Handle)image; }

void __cudaRegisterVar(Handle file, void *stand_in, const char *device_name, const char *name, int is_extern, size_t size,
                       int is_constant, int is_global) {
    (void)device_name, (void)is_extern, (void)size, (void)is_constant, (void)is_global;
    if (registered == VARIABLES) abort();
    variables[registered++] = (Variable){.image = file, .stand_in = stand_in, .name = name};
}

// The device's address of `size` bytes at `offset` in a variable.
static int find_symbol(Address *address, const void *symbol, size_t offset, size_t size) {
    Variable *variable = variables;
    while (variable < variables + registered && variable->stand_in != symbol) variable++;
    if (variable == variables + registered) return INVALID_SYMBOL;
    int status = enter_context();
    size_t whole;
    pthread_mutex_lock(&lock);
    if (!status && !variable->modules[device]) status = driver.cuModuleLoadData(&variable->modules[device], variable->image);
    pthread_mutex_unlock(&lock);
    if (status || (status = driver.cuModuleGetGlobal(address, &whole, variable->modules[device], variable->name))) return status;
    *address += offset;
    return offset + size <= whole ? 0 : INVALID_VALUE;
}

int cudaGetSymbolAddress(void *pointer, const void *symbol) { return remember(find_symbol(pointer, symbol, 0, 0)); }

int cudaMemcpyToSymbol(const void *symbol, const void *from, size_t size, size_t offset, int kind) {
    Address to;
    return remember(find_symbol(&to, symbol, offset, size)
                    ?: kind == HOST_TO_DEVICE ? driver.cuMemcpyHtoD(to, from, size) : driver.cuMemcpy(to, (Address)from, size));
}

int cudaMemcpyFromSymbol(void *to, const void *symbol, size_t size, size_t offset, int kind) {
    Address from;
    return remember(find_symbol(&from, symbol, offset, size)
                    ?: kind == DEVICE_TO_HOST ? driver.cuMemcpyDtoH(to, from, size) : driver.cuMemcpy((Address)to, from, size));
}

// `function` is a driver handle here.
int cudaLaunchKernel(const void *function, dim3 g, dim3 b, void **parameters, size_t shared, Handle stream) {
    return FORWARD(cuLaunchKernel((Handle)function, g.x, g.y, g.z, b.x, b.y, b.z, shared, stream, parameters, 0));
}
