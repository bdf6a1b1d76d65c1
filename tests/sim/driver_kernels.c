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

// A block's own shared memory comes after the system's kilobyte.
static bool poke_shared(const void *parameters, int device) {
    (void)device;
    show_access(1024 + *(const Address *)parameters, 1, 2, true);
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

static bool assert_false(const void *parameters, int device) {
    const struct { unsigned threads; } *given = parameters;
    (void)device;
    fail_assertion("void assert_false(unsigned int)", 16, given->threads);
    return true;
}

// `name` may be mangled, as `_Z4fillPjj` is.
Kernel *find_kernel(const char *name) {
    static const struct { const char *name; Kernel *body; } KERNELS[] = {
        {"fill", fill}, {"poke", poke}, {"fault", store_through_null}, {"add", add},
        {"gather", gather}, {"spin", spin}, {"sample", sample}, {"axpy", axpy},
        {"assert_false", assert_false}, {"axpy_indirect", axpy_indirect}, {"poke_shared", poke_shared},
        {"ncclDevKernel", spin},
    };
    char *plain = (char *)name;
    size_t length = strncmp(name, "_Z", 2) ? strlen(name) : strtoul(name + 2, &plain, 10);
    for (size_t at = 0; at < sizeof KERNELS / sizeof *KERNELS; at++)
        if (strlen(KERNELS[at].name) == length && !strncmp(KERNELS[at].name, plain, length)) return KERNELS[at].body;
    return 0;
}
