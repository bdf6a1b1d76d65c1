// What the test programs share.
#pragma once
#include "../sim/cuda_api.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                          \
    do {                                                                          \
        if (!(condition)) {                                                       \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition); \
            exit(99);                                                             \
        }                                                                         \
    } while (0)
#define OK(call) CHECK((call) == 0)

enum { MIB = 1 << 20 };

// `fill(pointer, value)` stores one word. `poke(pointer, offset)` sets one byte. `fault()` stores through a null pointer.
static const char KERNELS[] =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry fill(.param .u64 pointer, .param .u32 value) {\n"
    "  .reg .u64 p; .reg .u32 v; ld.param.u64 p, [pointer]; ld.param.u32 v, [value]; st.u32 [p], v; ret;\n}\n"
    ".visible .entry poke(.param .u64 pointer, .param .u64 offset) {\n"
    "  .reg .u64 p, o; ld.param.u64 p, [pointer]; ld.param.u64 o, [offset]; add.u64 p, p, o; st.u8 [p], 1; ret;\n}\n"
    ".visible .entry fault() {\n"
    "  .reg .u64 p; mov.u64 p, 0; st.global.u32 [p], 1; ret;\n}\n";

static inline Handle load_kernel(Handle *module, const char *name) {
    Handle kernel;
    OK(cuModuleLoadData(module, KERNELS));
    OK(cuModuleGetFunction(&kernel, *module, name));
    return kernel;
}

static inline int poke(void *pointer, long long offset, Handle stream) {
    static Handle module, kernel;
    if (!kernel) kernel = load_kernel(&module, "poke");
    void *arguments[] = {&pointer, &offset};
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0);
}

static inline Handle enter_primary_context(void) {
    Handle context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    return context;
}

#ifndef __cplusplus
static const MemoryProperties ON_DEVICE = {.type = 1, .location_type = 1};
static const Access READ_WRITE = {.location_type = 1, .flags = 3};
#endif
