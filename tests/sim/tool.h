// How the simulated driver lets the simulated Sanitizer API into its launches.
#pragma once
#include "steps.h"
#include <stdbool.h>
#include <stddef.h>

// One launch of a kernel. The tool fills in the last line.
typedef struct {
    void *context, *module, *function;
    const char *name;
    unsigned shape[6];
    unsigned long long data, grid_id, patched, patched_for_races, unpatches;
} Instrumented;

// It has one parameter.
typedef struct {
    const char *name;
    unsigned short parameter_bytes;
    bool (*body)(const void *parameters, int device);
} ToolKernel;

typedef struct {
    void (*on_module)(void *module);
    void (*on_unload)(void *module);
    void (*on_variable)(unsigned long long address, size_t size);
    void (*on_launch)(Instrumented *kernel, bool is_node);
    // `flags` has 1 for a read and 2 for a write.
    void (*on_access)(const Instrumented *kernel, unsigned long long address, unsigned size, unsigned flags, bool is_shared);
    // `copy` is a `Copy`.
    void (*on_copy)(const Instrumented *kernel, const void *copy);
    void (*on_step)(const Instrumented *kernel, const Step *step);
    // The kernels that every module has, up to one without a name.
    const ToolKernel *kernels;
} Tool;

extern const Tool *sim_tool;
