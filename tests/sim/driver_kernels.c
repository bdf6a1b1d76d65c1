// The kernels' bodies, which go by name. Each runs as one thread, whatever its launch's shape. Any other kernel does nothing.
#include "driver.h"
#include <stdlib.h>
#include <string.h>

// The memory at `address`, as `type`. If the device cannot reach it, the kernel faults and ends.
#define ACCESS(type, address, flags)                           \
    (*({                                                       \
        show_access(address, sizeof(type), flags, false);      \
        type *memory = touch(address, sizeof(type), device);   \
        if (!memory) return true;                              \
        memory;                                                \
    }))
#define READ(type, address) ACCESS(type, address, 1)
#define WRITTEN(type, address) ACCESS(type, address, 2)
#define UPDATED(type, address) ACCESS(type, address, 3)

static bool fill(const void *parameters, int device) {
    const struct { Address word; unsigned value; } *given = parameters;
    WRITTEN(unsigned, given->word) = given->value;
    return true;
}

static bool poke(const void *parameters, int device) {
    const struct { Address pointer, offset; } *given = parameters;
    WRITTEN(char, given->pointer + given->offset) = 1;
    return true;
}

// A block's own shared memory comes after the system's kilobyte, except before Hopper.
static bool poke_shared(const void *parameters, int device) {
    (void)device;
    show_access((getenv("SIM_AMPERE") ? 0 : 1024) + *(const Address *)parameters, 1, 2, true);
    return true;
}

static bool store_through_null(const void *parameters, int device) {
    (void)parameters;
    WRITTEN(unsigned, 0) = 1;
    return true;
}

static bool add(const void *parameters, int device) {
    const struct { Address sum, term; } *given = parameters;
    unsigned term = READ(unsigned, given->term);
    UPDATED(unsigned, given->sum) += term;
    return true;
}

static bool gather(const void *parameters, int device) {
    const struct { Address result, table; } *given = parameters;
    Address entry = READ(Address, given->table);
    unsigned value = READ(unsigned, entry);
    WRITTEN(unsigned, given->result) = value;
    return true;
}

static bool spin(const void *parameters, int device) {
    const struct { Address flag; } *given = parameters;
    return __atomic_load_n(&READ(unsigned, given->flag), __ATOMIC_ACQUIRE) != 0;
}

// A texture that is gone, or that is not over linear memory, gives 0.
static bool sample(const void *parameters, int device) {
    const struct { Address result; Object *texture; } *given = parameters;
    unsigned value = 0;
    if (is_live(given->texture, TEXTURE) && given->texture->texture.memory) value = READ(unsigned, given->texture->texture.memory);
    WRITTEN(unsigned, given->result) = value;
    return true;
}

static bool axpy(const void *parameters, int device) {
    const struct { Address x, y; int count, x_step, y_step; float alpha; } *given = parameters;
    for (long long at = 0; at < given->count; at++) {
        float x = READ(float, given->x + at * given->x_step * sizeof x);
        UPDATED(float, given->y + at * given->y_step * sizeof x) += given->alpha * x;
    }
    return true;
}

static bool axpy_indirect(const void *parameters, int device) {
    const struct { Address x, y; int count, x_step, y_step; Address alpha; } *given = parameters;
    struct { Address x, y; int count, x_step, y_step; float alpha; } direct = {
        given->x, given->y, given->count, given->x_step, given->y_step, READ(float, given->alpha)};
    return axpy(&direct, device);
}

// As in C, 0 / 0 is a NaN and 1 / 0 is an infinity.
static bool divide(const void *parameters, int device) {
    const struct { Address result, x, y; int count; } *given = parameters;
    for (long long at = 0; at < given->count * 4ll; at += 4) {
        float x = READ(float, given->x + at), y = READ(float, given->y + at);
        WRITTEN(float, given->result + at) = x / y;
    }
    return true;
}

// It has only pointers, with the result last, as XLA's kernels do.
static bool quotient(const void *parameters, int device) {
    const Address *given = parameters;
    return divide(&(struct { Address result, x, y; int count; }){given[2], given[0], given[1], 4}, device);
}

static bool scale(const void *parameters, int device) {
    const struct { Address result, x; float factor; int count; } *given = parameters;
    for (long long at = 0; at < given->count * 4ll; at += 4) {
        float x = READ(float, given->x + at);
        WRITTEN(float, given->result + at) = x * given->factor;
    }
    return true;
}

static bool argmax(const void *parameters, int device) {
    const struct { Address result, x; int count; } *given = parameters;
    int best = 0;
    for (int at = 1; at < given->count; at++)
        if (READ(float, given->x + 4ll * at) > READ(float, given->x + 4ll * best)) best = at;
    WRITTEN(int, given->result) = best;
    return true;
}

static bool look_up(const void *parameters, int device) {
    const struct { Address result, table, indices; int rows, count; } *given = parameters;
    for (long long at = 0; at < given->count; at++) {
        int index = READ(int, given->indices + 4 * at);
        if (index < 0 || index >= given->rows) return fail_assertion("void look_up(float *, const float *, const int *, int, int)", 16, 1), true;
        float value = READ(float, given->table + 4ll * index);
        WRITTEN(float, given->result + 4 * at) = value;
    }
    return true;
}

static bool assert_false(const void *parameters, int device) {
    const struct { unsigned threads; } *given = parameters;
    (void)device;
    fail_assertion("void assert_false(unsigned int)", 16, given->threads);
    return true;
}

// Only the tool sees these accesses, which change no memory.
static bool take_steps(const void *parameters, int device) {
    const struct { Address steps, words; unsigned count; } *given = parameters;
    const Step *steps = touch(given->steps, given->count * sizeof *steps, device);
    for (unsigned at = 0; steps && at < given->count; at++) show_step(&steps[at]);
    return true;
}

// `name` may be mangled, as `_Z4fillPjj` is.
Kernel *find_kernel(const char *name) {
    static const struct { const char *name; Kernel *body; } KERNELS[] = {
        {"fill", fill}, {"poke", poke}, {"fault", store_through_null}, {"add", add},
        {"gather", gather}, {"spin", spin}, {"sample", sample}, {"axpy", axpy},
        {"assert_false", assert_false}, {"axpy_indirect", axpy_indirect}, {"poke_shared", poke_shared},
        {"ncclDevKernel", spin}, {"divide", divide}, {"scale", scale}, {"argmax", argmax}, {"look_up", look_up},
        {"quotient", quotient},
        {"plain", take_steps}, {"volatile_global", take_steps}, {"volatile_shared", take_steps}, {"fences_block", take_steps},
        {"fences_device", take_steps}, {"cupy_scatter", take_steps},
    };
    if (!strncmp(name, "copy_", 5)) return show_copy_to_tool;
    char *plain = (char *)name;
    size_t length = strncmp(name, "_Z", 2) ? strlen(name) : strtoul(name + 2, &plain, 10);
    for (size_t at = 0; at < sizeof KERNELS / sizeof *KERNELS; at++)
        if (strlen(KERNELS[at].name) == length && !strncmp(KERNELS[at].name, plain, length)) return KERNELS[at].body;
    return 0;
}
