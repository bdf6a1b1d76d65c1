// Launches. The parameters are copied at the call, and the kernel runs later.
#include "driver.h"
#include <string.h>

enum { EXTRA_BUFFER = 1, EXTRA_SIZE = 2 };
// No kernel's body reads more, whatever its PTX declares.
enum { MIN_PARAMETER_BYTES = 32 };

typedef struct { Kernel *body; int device; Instrumented instrumented; _Alignas(8) char parameters[]; } Launch;

void (*sim_on_work)(const char *kernel, size_t bytes);

const Tool *sim_tool;
static const Instrumented *running;

void show_access(Address address, unsigned size, unsigned flags, bool is_shared) {
    if (sim_tool) sim_tool->on_access(running, address, size, flags, is_shared);
}

bool show_copy_to_tool(const void *parameters, int device) {
    (void)device;
    if (sim_tool) sim_tool->on_copy(running, parameters);
    return true;
}

void show_step(const Step *step) {
    if (sim_tool) sim_tool->on_step(running, step);
}

static bool run_launch(void *data) {
    Launch *launch = data;
    running = &launch->instrumented;
    return !launch->body || launch->body(launch->parameters, launch->device);
}

void begin_launch(Work *work, bool is_node) {
    if (sim_tool && work->run == run_launch) sim_tool->on_launch(&((Launch *)work->data)->instrumented, is_node);
}

Handle kernel_of(const Work *work) { return work && work->run == run_launch ? ((const Launch *)work->data)->instrumented.function : 0; }

static void *find_extra(void **extra, size_t key) {
    for (; extra && *extra; extra += 2)
        if ((size_t)*extra == key) return extra[1];
    return 0;
}

int make_launch(Work **work, const KernelNode *launch) {
    REQUIRE(launch, INVALID_VALUE);
    REQUIRE(is_live(launch->function, FUNCTION), INVALID_HANDLE);
    size_t threads = (size_t)launch->block.x * launch->block.y * launch->block.z;
    REQUIRE(launch->grid.x && launch->grid.y && launch->grid.z && threads && threads <= 1024 && launch->shared <= 49152, INVALID_VALUE);
    REQUIRE(!launch->parameters || !launch->extra, INVALID_VALUE);
    Object *kernel = launch->function;
    int count = kernel->function.count;
    size_t bytes = count ? kernel->function.parameters[count - 1].offset + kernel->function.parameters[count - 1].size : 0;
    size_t *packed_bytes = find_extra(launch->extra, EXTRA_SIZE), room = bytes < MIN_PARAMETER_BYTES ? MIN_PARAMETER_BYTES : bytes;
    char *packed = find_extra(launch->extra, EXTRA_BUFFER);
    REQUIRE(!count || launch->parameters || (packed && packed_bytes && *packed_bytes >= bytes), INVALID_VALUE);

    *work = make_work(run_launch, 0, sizeof(Launch) + room);
    Launch *made = (Launch *)(*work)->data;
    dim3 grid = launch->grid, block = launch->block;
    Instrumented instrumented = {current, kernel->parent, kernel, kernel->function.name, {grid.x, grid.y, grid.z, block.x, block.y, block.z}, 0, 0, 0, 0, 0};
    *made = (Launch){kernel->function.body, current->device, instrumented};
    memset(made->parameters, 0, room);
    for (int at = 0; at < count; at++) {
        size_t offset = kernel->function.parameters[at].offset;
        memcpy(made->parameters + offset, packed ? packed + offset : launch->parameters[at], kernel->function.parameters[at].size);
    }
    return 0;
}

int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, Handle stream, void **parameters, void **extra) {
    CALL(true);
    Work *work;
    TRY(check_submission(stream));
    TRY(make_launch(&work, &(KernelNode){function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, parameters, extra, 0, 0}));
    if (sim_on_work && !capture_of(stream)) sim_on_work(((Object *)function)->function.name, 0);
    if (!capture_of(stream)) begin_launch(work, false);
    return submit(stream, work);
}

int cuLaunchKernelEx(const LaunchConfig *c, Handle function, void **parameters, void **extra) {
    CALL(true);
    REQUIRE(c, INVALID_VALUE);
    return cuLaunchKernel(function, c->grid.x, c->grid.y, c->grid.z, c->block.x, c->block.y, c->block.z, c->shared, c->stream,
                          parameters, extra);
}
