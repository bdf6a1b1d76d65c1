// Kernels on floats, with the mangled names that nvcc would give them. Their bodies are in sim/driver_kernels.c.
//
// Each is a macro, so that a launch's line is the caller's. It needs a current context, and gives the launch's status.
#pragma once
#include "../support.h"
#include <math.h>

static const char FLOAT_KERNELS[] =
    ".entry _Z6dividePfPKfS1_i(.param .u64 result, .param .u64 x, .param .u64 y, .param .u32 count)\n"
    ".entry _Z5scalePfPKffi(.param .u64 result, .param .u64 x, .param .f32 factor, .param .u32 count)\n"
    ".entry _Z6argmaxPiPKfi(.param .u64 result, .param .u64 x, .param .u32 count)\n"
    ".entry _Z7look_upPfPKfPKiii(.param .u64 result, .param .u64 table, .param .u64 indices, .param .u32 rows, .param .u32 count)\n";

static inline Handle float_kernel(const char *name) {
    static Handle module;
    static struct { const char *name; Handle kernel; } known[8];
    int at = 0;
    while (known[at].name && strcmp(known[at].name, name)) at++;
    if (!module) OK(cuModuleLoadData(&module, FLOAT_KERNELS));
    if (!known[at].name) OK(cuModuleGetFunction(&known[at].kernel, module, known[at].name = name));
    return known[at].kernel;
}

#define LAUNCH_ON(stream, name, ...) cuLaunchKernel(float_kernel(name), 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){__VA_ARGS__}, 0)
#define POINTER(address) &(Address){address}

// result[i] = x[i] / y[i]
#define DIVIDE(stream, result, x, y, count) LAUNCH_ON(stream, "_Z6dividePfPKfS1_i", POINTER(result), POINTER(x), POINTER(y), &(int){count})
// result[i] = x[i] * factor
#define SCALE(stream, result, x, factor, count) LAUNCH_ON(stream, "_Z5scalePfPKffi", POINTER(result), POINTER(x), &(float){factor}, &(int){count})
// *result = the index of the greatest x, as an int
#define ARGMAX(stream, result, x, count) LAUNCH_ON(stream, "_Z6argmaxPiPKfi", POINTER(result), POINTER(x), &(int){count})
// result[i] = table[indices[i]], after asserting that the index is below `rows`
#define LOOK_UP(stream, result, table, indices, rows, count) \
    LAUNCH_ON(stream, "_Z7look_upPfPKfPKiii", POINTER(result), POINTER(table), POINTER(indices), &(int){rows}, &(int){count})

// A new buffer with a copy of `values`, unless that is null.
static inline Address device_copy(const void *values, size_t bytes) {
    Address buffer;
    OK(cuMemAlloc_v2(&buffer, bytes));
    if (values) OK(cuMemcpyHtoD_v2(buffer, values, bytes));
    return buffer;
}

#define DEVICE_FLOATS(...) device_copy((float[]){__VA_ARGS__}, sizeof (float[]){__VA_ARGS__})
