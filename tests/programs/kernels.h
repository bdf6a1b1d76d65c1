// Typed kernels that only the simulator can run: their bodies are in sim/driver_kernels.c.
//
// Each has what nvcc would give it: a mangled name, and a stub whose debug information holds the parameters' types.
#pragma once
#include "support.h"

typedef unsigned long long CUtexObject;

static const char TYPED_KERNELS[] =
    ".entry _Z4fillPjj(.param .u64 word, .param .u32 value)\n"
    ".entry _Z3addPjPKj(.param .u64 sum, .param .u64 term)\n"
    ".entry _Z6gatherPjPKPKj(.param .u64 result, .param .u64 table)\n"
    ".entry _Z4spinPKj(.param .u64 flag)\n"
    ".entry _Z6samplePjy(.param .u64 result, .param .u64 texture)\n"
    ".entry noise(.param .u64 bytes[32])\n";

// As with <<<>>>, the stream is not one of the stub's parameters.
static _Thread_local Handle launch_stream;
#define LAUNCH(kernel, stream, ...) (launch_stream = (stream), STUB_##kernel(__VA_ARGS__))

static inline Handle typed_kernel(const char *name) {
    static Handle module;
    Handle kernel;
    if (!module) OK(cuModuleLoadData(&module, TYPED_KERNELS));
    OK(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

#define LAUNCH_AS(name, ...)                   \
    static Handle kernel;                      \
    if (!kernel) kernel = typed_kernel(name);  \
    return cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){1, 1, 1}, (void *[]){__VA_ARGS__}, 0, launch_stream)

// *word = value
#define STUB_fill __device_stub__Z4fillPjj
static inline int STUB_fill(unsigned *word, unsigned value) { LAUNCH_AS("_Z4fillPjj", &word, &value); }

// *sum += *term
#define STUB_add __device_stub__Z3addPjPKj
static inline int STUB_add(unsigned *sum, const unsigned *term) { LAUNCH_AS("_Z3addPjPKj", &sum, &term); }

// *result = *table[0]
#define STUB_gather __device_stub__Z6gatherPjPKPKj
static inline int STUB_gather(unsigned *result, const unsigned *const *table) { LAUNCH_AS("_Z6gatherPjPKPKj", &result, &table); }

// Runs until *flag is not 0.
#define STUB_spin __device_stub__Z4spinPKj
static inline int STUB_spin(const unsigned *flag) { LAUNCH_AS("_Z4spinPKj", &flag); }

// *result = the texture's first word
#define STUB_sample __device_stub__Z6samplePjy
static inline int STUB_sample(unsigned *result, CUtexObject texture) { LAUNCH_AS("_Z6samplePjy", &result, &texture); }

// Does nothing, with an argument that takes 256 bytes of a trace however it is compressed.
#define STUB_noise launch_noise
static inline int launch_noise(void) {
    unsigned char bytes[256];
    for (size_t at = 0; at < sizeof bytes; at++) bytes[at] = rand();
    LAUNCH_AS("noise", bytes);
}

// A word of device memory that holds `value`, with no work pending on it.
static inline unsigned *device_word(unsigned value) {
    unsigned *word;
    OK(cudaMalloc(&word, sizeof value));
    OK(cudaMemcpy(word, &value, sizeof value, HOST_TO_DEVICE));
    OK(cudaStreamSynchronize(0));
    return word;
}

static inline unsigned download(const unsigned *word) {
    unsigned value;
    OK(cudaMemcpy(&value, word, sizeof value, DEVICE_TO_HOST));
    return value;
}

static inline Handle new_stream(unsigned flags) {
    Handle stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static inline Handle new_event(void) {
    Handle event;
    OK(cudaEventCreate(&event));
    return event;
}
