// A simulated Sanitizer API. Its patch is cutrace's own, compiled for the host, and so is the kernel that updates the shadow.
//
// SIM_CUBIN names the file that it passes off as each module's code. SIM_UNPATCHABLE makes it refuse to patch. It prints a line
// on stdout for each patch and unpatch under SIM_SHOW_PATCHES. Under SIM_SLOW_PATCHES, each takes a while. With
// SIM_SUBSCRIBE_FAILS, it does not work with this driver.
//
// It aborts where a real device might fault: at a launch during a patch, and in patched code that has been freed.
#include <stdlib.h>
#define SHARED_START (getenv("SIM_AMPERE") ? 0u : 1024u)
#include "sanitizer_copies.h"
#include "sanitizer_races.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { RESOURCE = 3, LAUNCH = 5, GRAPHS = 10, MODULE_LOADED = 9, MODULE_UNLOADING = 10, MEMORY_ALLOCATED = 11, LAUNCH_BEGIN = 1, NODE_BEGIN = 4 };
enum { NOT_SUPPORTED = 14, MODULES = 64 };
// A kernel's code starts at a hash of its name, and all its accesses are made by the instruction at this offset.
enum { CODE_BYTES = 4096, ACCESS_OFFSET = 0x90 };

typedef struct {
    void *context, *public_stream, *stream, *module, *function;
    const char *name;
    unsigned shape[6], cluster[3];
    Word grid_id, *launch;
} LaunchData;

static struct { void *handle; Word chosen, chosen_for_races, patched, unpatches; _Atomic bool is_changing; } modules[MODULES];
static void (*callback)(void *, unsigned, unsigned, const void *);
static void *callback_data;

static int module_at(void *handle) {
    int at = 0;
    while (modules[at].handle && modules[at].handle != handle) at++;
    modules[at].handle = handle;
    return at;
}

static Word code_of(const char *name) {
    unsigned hash = 0;
    while (*name) hash = hash * 31 + *name++;
    return (Word)hash * CODE_BYTES;
}

static void on_module(void *module) {
    static char cubin[1 << 16];
    FILE *file = getenv("SIM_CUBIN") ? fopen(getenv("SIM_CUBIN"), "rb") : 0;
    size_t size = file ? fread(cubin, 1, sizeof cubin, file) : 0;
    if (file) fclose(file);
    modules[module_at(module)].patched = 0;
    callback(callback_data, RESOURCE, MODULE_LOADED, (Word[]){0, (Word)module, size, (Word)cubin});
}

static void on_unload(void *module) { callback(callback_data, RESOURCE, MODULE_UNLOADING, (Word[]){0, (Word)module}); }

static void on_variable(Word address, size_t size) { callback(callback_data, RESOURCE, MEMORY_ALLOCATED, (Word[]){address, size}); }

static void on_launch(Instrumented *kernel, bool is_node) {
    struct { void *executable; unsigned launch_id; void *node; unsigned type; LaunchData launch; } node = {0};
    node.launch = (LaunchData){.context = kernel->context, .module = kernel->module, .function = kernel->function, .launch = &kernel->data};
    memcpy(node.launch.shape, kernel->shape, sizeof kernel->shape);
    if (is_node) callback(callback_data, GRAPHS, NODE_BEGIN, &node);
    else callback(callback_data, LAUNCH, LAUNCH_BEGIN, &node.launch);
    int at = module_at(kernel->module);
    if (modules[at].is_changing) abort();
    static _Atomic Word grids;
    kernel->patched = modules[at].patched & modules[at].chosen, kernel->patched_for_races = modules[at].patched & modules[at].chosen_for_races;
    kernel->unpatches = modules[at].unpatches, kernel->grid_id = ++grids;
}

static void run_patches(const Instrumented *kernel, const Step *step, unsigned size) {
    Word pc = code_of(kernel->name) + step->offset;
    if (kernel->patched && kernel->unpatches != modules[module_at(kernel->module)].unpatches) abort();
    if (kernel->patched >> step->kind & 1) {
        Launch *launch = launch_of((void *)kernel->data);
        if (step->kind == SHARED_STEP) check_shared(launch, pc, step->address, size, step->flags);
        if (step->kind == GLOBAL_STEP) check_global(launch, pc, step->address, size, step->flags);
    }
    if (kernel->patched_for_races >> step->kind & 1) run_race_patch(kernel, pc, step);
}

static void on_step(const Instrumented *kernel, const Step *step) { run_patches(kernel, step, 4); }

static void on_access(const Instrumented *kernel, Word address, unsigned size, unsigned flags, bool is_shared) {
    run_patches(kernel, &(Step){0, 0, is_shared ? SHARED_STEP : GLOBAL_STEP, ACCESS_OFFSET, address, flags, 0}, size);
}

static void on_copy(const Instrumented *kernel, const void *copy) {
    show_copy(launch_of((void *)kernel->data), code_of(kernel->name), kernel->patched, copy);
}

// Several threads, since which granule belongs to which is part of what is tested.
static bool run_update(const void *parameters, int device) {
    (void)device;
    for (int thread = 0; thread < 4; thread++) update(parameters, thread, 4);
    return true;
}

int sanitizerSubscribe(void **subscriber, void *function, void *data) {
    static const ToolKernel KERNELS[] = {{"cutrace_races_begin", RACES_BEGIN_BYTES, run_races_begin}, {"cutrace_update", sizeof(Update), run_update}, {"cutrace_survey", sizeof(Survey), run_survey}, {0}};
    static const Tool TOOL = {on_module, on_unload, on_variable, on_launch, on_access, on_copy, on_step, KERNELS};
    if (getenv("SIM_SUBSCRIBE_FAILS")) return NOT_SUPPORTED;
    *subscriber = &callback, callback = function, callback_data = data, sim_tool = &TOOL;
    return 0;
}

int sanitizerEnableCallback(unsigned enable, void *subscriber, unsigned domain, unsigned id) { return !enable || subscriber != &callback || !domain || !id; }

int sanitizerAddPatches(const unsigned *image, void *context) { return *image != 0xba55ed50 || !context; }

int sanitizerPatchInstructions(unsigned kind, void *module, const char *function) {
    bool is_for_races = strstr(function, "cutrace_races_");
    if (is_for_races) modules[module_at(module)].chosen_for_races |= 1ull << kind;
    if (!is_for_races || strstr(function, "_and_")) modules[module_at(module)].chosen |= 1ull << kind;
    return strncmp(function, "cutrace_", 8) || !has_race_patch(function);
}

static int set_patches(void *module, Word kinds, const char *what) {
    int at = module_at(module);
    modules[at].is_changing = true;
    if (getenv("SIM_SLOW_PATCHES")) usleep(2000);
    modules[at].patched = kinds, modules[at].unpatches += !kinds, modules[at].is_changing = false;
    if (getenv("SIM_SHOW_PATCHES")) puts(what);
    return 0;
}

int sanitizerPatchModule(void *module) { return getenv("SIM_UNPATCHABLE") ? NOT_SUPPORTED : set_patches(module, ~0ull, "patch"); }

int sanitizerUnpatchModule(void *module) { return set_patches(module, 0, "unpatch"); }

int sanitizerSetLaunchCallbackData(Word *launch, void *function, void *stream, Word data) {
    *launch = data;
    return !function || stream;
}

int sanitizerGetFunctionPcAndSize(void *module, const char *name, Word *start, Word *size) {
    *start = code_of(name), *size = CODE_BYTES;
    return !module;
}
