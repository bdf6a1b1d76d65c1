// Streams, events, kernels, graphs and textures. Work finishes at once. The kernels are those of support.h.
#include "driver.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void (*sim_on_work)(const char *kernel, size_t bytes);
int captures;
bool capture_spoiled;

// 0, CU_STREAM_LEGACY or CU_STREAM_PER_THREAD.
static bool is_default(Handle stream) { return (size_t)stream <= 2; }
static bool is_capturing(Handle stream) { return !is_default(stream) && ((Object *)stream)->capturing; }

int check_stream(Handle stream) {
    REQUIRE(is_default(stream) || is_live(stream, STREAM), INVALID_HANDLE);
    return 0;
}

static int create(Handle *handle, enum Kind kind, bool owned) {
    CALL(true);
    REQUIRE(handle, INVALID_VALUE);
    *handle = make(kind, owned ? current : 0);
    return 0;
}

static int use(Handle handle, enum Kind kind, Handle stream) {
    CALL(true);
    REQUIRE(is_live(handle, kind), INVALID_HANDLE);
    return check_stream(stream);
}

static int finish(Handle handle, enum Kind kind) {
    CALL(false);
    return destroy(handle, kind);
}

int cuStreamCreate(Handle *stream, unsigned flags) { return flags > 1 ? INVALID_VALUE : create(stream, STREAM, true); }
int cuStreamDestroy_v2(Handle stream) { return finish(stream, STREAM); }
int cuEventCreate(Handle *event, unsigned flags) { return flags > 7 ? INVALID_VALUE : create(event, EVENT, true); }
int cuEventDestroy_v2(Handle event) { return finish(event, EVENT); }
int cuEventRecord(Handle event, Handle stream) { return use(event, EVENT, stream); }
int cuEventQuery(Handle event) { return use(event, EVENT, 0); }
int cuEventSynchronize(Handle event) { return use(event, EVENT, 0); }
int cuGraphLaunch(Handle exec, Handle stream) { return use(exec, GRAPH_EXEC, stream); }
int cuGraphDestroy(Handle graph) { return finish(graph, GRAPH); }
int cuGraphExecDestroy(Handle exec) { return finish(exec, GRAPH_EXEC); }
int cuArrayCreate_v2(Handle *array, const ArrayShape *shape) { return shape ? create(array, ARRAY, true) : INVALID_VALUE; }
int cuArrayDestroy(Handle array) { return finish(array, ARRAY); }
int cuTexObjectDestroy(Address texture) { return finish((Handle)texture, TEXTURE); }
int cuModuleUnload(Handle module) { return finish(module, MODULE); }

// Without the lock, so that a benchmark's threads do not meet here.
int cuStreamQuery(Handle stream) { return check_stream(stream); }

int cuStreamSynchronize(Handle stream) {
    CALL(true);
    return check_stream(stream) ?: wait_for_device();
}

int cuStreamIsCapturing(Handle stream, int *status) {
    *status = is_capturing(stream);
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) { return mode ? 0 : INVALID_VALUE; }

// No test captures one of these, so one in a graph is a tracer's.
int cuStreamWriteValue32_v2(Handle stream, Address address, unsigned value, unsigned flags) {
    CALL(true);
    REQUIRE(!flags && !getenv("SIM_OLD"), NOT_SUPPORTED);
    capture_spoiled |= is_capturing(stream);
    if (!is_doomed()) *(unsigned *)address = value;
    return 0;
}

// The function runs inside the call, which lets a test stop, fork or crash in the middle of one.
int cuLaunchHostFunc(Handle stream, void (*function)(void *), void *data) {
    TRY(cuStreamSynchronize(stream));
    capture_spoiled |= is_capturing(stream);
    function(data);
    return 0;
}

int cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
    TRY(use(start, EVENT, 0));
    *milliseconds = 0;
    return use(end, EVENT, 0);
}

int cuStreamBeginCapture_v2(Handle stream, int mode) {
    (void)mode;
    TRY(use(stream, STREAM, 0));
    ((Object *)stream)->capturing = true;
    captures++;
    return 0;
}

int cuStreamEndCapture(Handle stream, Handle *graph) {
    TRY(use(stream, STREAM, 0));
    ((Object *)stream)->capturing = false;
    captures--;
    REQUIRE(!capture_spoiled, CAPTURE_INVALIDATED);
    return create(graph, GRAPH, false);
}

int cuGraphInstantiateWithFlags(Handle *exec, Handle graph, Address flags) {
    (void)flags;
    TRY(use(graph, GRAPH, 0));
    return create(exec, GRAPH_EXEC, false);
}

int cuTexObjectCreate(Address *texture, const Resource *resource, const void *sampling, const void *view) {
    (void)sampling, (void)view;
    TRY(use(resource->object, ARRAY, 0));
    return create((Handle *)texture, TEXTURE, true);
}

int cuModuleLoadData(Handle *module, const void *image) {
    TRY(create(module, MODULE, true));
    ((Object *)*module)->text = image;
    return 0;
}

int cuModuleGetFunction(Handle *function, Handle module, const char *name) {
    CALL(true);
    TRY(use(module, MODULE, 0));
    char heading[160];
    snprintf(heading, sizeof heading, ".entry %s(", name);
    const char *entry = strstr(((Object *)module)->text, heading);
    REQUIRE(entry, NOT_FOUND);
    Object *made = *function = make(FUNCTION, current);
    made->parent = module;
    made->text = entry + strlen(heading);
    snprintf(made->name, sizeof made->name, "%s", name);
    return 0;
}

int cuFuncGetName(const char **name, Handle function) {
    CALL(false);
    REQUIRE(is_live(function, FUNCTION), INVALID_HANDLE);
    *name = ((Object *)function)->name;
    return 0;
}

// Reads the PTX's list of parameters, which must all be `.param .u32`, `.param .u64` or `.param .u64 name[count]`.
int cuFuncGetParamInfo(Handle function, size_t index, size_t *offset, size_t *size) {
    CALL(true);
    TRY(use(function, FUNCTION, 0));
    const char *text = ((Object *)function)->text, *end = strchr(text, ')');
    *offset = *size = 0;
    for (size_t at = 0; at <= index; at++) {
        text = strstr(text, ".param .u");
        REQUIRE(text && text < end, INVALID_VALUE);
        text += strlen(".param .u");
        size_t bytes = atoi(text) / 8;
        *offset = (*offset + *size + bytes - 1) & -bytes;
        const char *after = text + strcspn(text, "[,)");
        *size = *after == '[' ? bytes * atoi(after + 1) : bytes;
    }
    return 0;
}

int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, Handle stream, void **parameters, void **extra) {
    CALL(true);
    TRY(use(function, FUNCTION, stream));
    REQUIRE(grid_x && grid_y && grid_z && block_x * block_y * block_z <= 1024 && shared <= 49152, INVALID_VALUE);
    REQUIRE(!parameters || !extra, INVALID_VALUE);
    if (is_capturing(stream)) return 0;
    if (sim_on_work) sim_on_work(((Object *)function)->name, 0);
    if (!strcmp(((Object *)function)->name, "fault")) fault();
    if (!strcmp(((Object *)function)->name, "poke") && parameters) {
        Address target = *(Address *)parameters[0] + *(Address *)parameters[1];
        if (can_write(target)) *(char *)target = 1;
        else fault();
    }
    return 0;
}

int cuLaunchKernelEx(const LaunchConfig *c, Handle function, void **parameters, void **extra) {
    CALL(true);
    REQUIRE(c, INVALID_VALUE);
    return cuLaunchKernel(function, c->grid.x, c->grid.y, c->grid.z, c->block.x, c->block.y, c->block.z, c->shared, c->stream,
                          parameters, extra);
}
