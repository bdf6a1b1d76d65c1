// Memory, copies and memsets. Device memory is host memory from one arena.
#define _GNU_SOURCE
#include "driver.h"
#include <stdlib.h>
#include <string.h>

enum Type { DEVICE = 1, PINNED, ORDERED, RESERVED, IPC, REGISTERED, MAPPED, OF_GRAPH };
enum { RANGES = 4096, BLOCK = 2 << 20, ARENA = 1 << 30 };
enum { MEMORY_TYPE_ATTRIBUTE = 2 };

typedef struct {
    enum Type type;  // 0 once freed
    Address start;
    size_t size;
    Object *context, *physical;
    unsigned devices;  // that may use a mapping
} Range;

static Range ranges[RANGES];
static int used;
static Address arena;

static Range *overlapping(Address start, size_t size, enum Type type) {
    for (Range *range = ranges; range < ranges + used; range++)
        if (range->type && (!type || range->type == type) && range->start < start + size && start < range->start + range->size)
            return range;
    return 0;
}

static Range *add(enum Type type, Address start, size_t size, Object *context) {
    Range *range = ranges;
    while (range->type) range++;
    if (range == ranges + used) used++;
    *range = (Range){type, start, size, context, 0, 0};
    return range;
}

static int allocate(Address *pointer, size_t size, enum Type type, Object *context) {
    REQUIRE(pointer && size, INVALID_VALUE);
    REQUIRE(size < ARENA / 4, OUT_OF_MEMORY);
    if (!arena) arena = (Address)map_zeroes(ARENA);
    Address alignment = size >= BLOCK ? BLOCK : 512, start = (arena / BLOCK + 1) * BLOCK;
    for (Range *taken; (taken = overlapping(start, size, 0));) start = (taken->start + taken->size + alignment - 1) & -alignment;
    REQUIRE(start + size <= arena + ARENA, OUT_OF_MEMORY);
    *pointer = add(type, start, size, context)->start;
    return 0;
}

static int release(Address pointer, enum Type type, int refusal) {
    Range *range = overlapping(pointer, 1, type);
    REQUIRE(range && range->start == pointer, refusal);
    range->type = 0;
    return 0;
}

void free_memory_of(Object *context) {
    for (Range *range = ranges; range < ranges + used; range++)
        if (range->context == context) range->type = 0;
}

int cuMemAlloc_v2(Address *pointer, size_t size) {
    CALL(true);
    return allocate(pointer, size, DEVICE, current);
}

int cuMemAllocPitch_v2(Address *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    (void)element;
    *pitch = (width + 511) & -512;
    return cuMemAlloc_v2(pointer, *pitch * height);
}

int cuMemAllocManaged(Address *pointer, size_t size, unsigned flags) { return flags ? cuMemAlloc_v2(pointer, size) : INVALID_VALUE; }

int cuMemAllocAsync(Address *pointer, size_t size, Handle stream) {
    CALL(true);
    TRY(check_stream(stream));
    return allocate(pointer, size, stream && ((Object *)stream)->capturing ? OF_GRAPH : ORDERED, 0);
}

int cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
    (void)flags;
    CALL(true);
    return allocate((Address *)pointer, size, PINNED, current);
}

int cuMemFree_v2(Address pointer) {
    CALL(true);
    if (!pointer || overlapping(pointer, 1, OF_GRAPH)) return 0;
    return release(pointer, overlapping(pointer, 1, ORDERED) ? ORDERED : DEVICE, INVALID_VALUE);
}

int cuMemFreeAsync(Address pointer, Handle stream) {
    CALL(true);
    TRY(check_stream(stream));
    return cuMemFree_v2(pointer);
}

int cuMemFreeHost(void *pointer) {
    CALL(true);
    return release((Address)pointer, PINNED, INVALID_VALUE);
}

int cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags) {
    (void)flags;
    CALL(true);
    REQUIRE(!overlapping((Address)pointer, size, REGISTERED), ALREADY_REGISTERED);
    add(REGISTERED, (Address)pointer, size, current);
    return 0;
}

int cuMemHostUnregister(void *pointer) {
    CALL(true);
    return release((Address)pointer, REGISTERED, NOT_REGISTERED);
}

int cuMemHostGetDevicePointer_v2(Address *address, void *pointer, unsigned flags) {
    *address = (Address)pointer;
    return cuMemHostGetFlags(&flags, pointer);
}

int cuMemHostGetFlags(unsigned *flags, void *pointer) {
    CALL(true);
    *flags = 0;
    return overlapping((Address)pointer, 1, PINNED) || overlapping((Address)pointer, 1, REGISTERED) ? 0 : INVALID_VALUE;
}

int cuMemGetAllocationGranularity(size_t *bytes, const MemoryProperties *properties, int option) {
    REQUIRE(properties && !option && !getenv("SIM_OLD"), NOT_SUPPORTED);
    *bytes = BLOCK;
    return 0;
}

bool can_write(Address pointer) {
    Range *mapping = overlapping(pointer, 1, MAPPED);
    return mapping ? mapping->devices >> current->device & 1 : pointer - arena < ARENA && !overlapping(pointer, 1, RESERVED);
}

int cuMemGetAddressRange_v2(Address *base, size_t *size, Address pointer) {
    CALL(true);
    Range *range = overlapping(pointer, 1, 0);
    REQUIRE(range, NOT_FOUND);
    *base = range->start;
    *size = range->size;
    return 0;
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **answers, Address pointer) {
    CALL(false);
    Range *range = overlapping(pointer, 1, 0);
    int type = !range ? 0 : range->type == PINNED || range->type == REGISTERED ? HOST_MEMORY : DEVICE_MEMORY;
    for (unsigned at = 0; at < count; at++) *(int *)answers[at] = attributes[at] == MEMORY_TYPE_ATTRIBUTE ? type : 0;
    return 0;
}

int cuMemAddressReserve(Address *pointer, size_t size, size_t alignment, Address wanted, Address flags) {
    (void)alignment, (void)wanted, (void)flags;
    CALL(false);
    return allocate(pointer, size, RESERVED, 0);
}

int cuMemAddressFree(Address pointer, size_t size) {
    CALL(false);
    REQUIRE(!overlapping(pointer, size, MAPPED), INVALID_VALUE);
    return release(pointer, RESERVED, INVALID_VALUE);
}

int cuMemCreate(Address *handle, size_t size, const MemoryProperties *properties, Address flags) {
    CALL(false);
    REQUIRE(size % BLOCK == 0 && properties && !flags, INVALID_VALUE);
    *handle = (Address)make(PHYSICAL, 0);
    return 0;
}

int cuMemRelease(Address handle) {
    CALL(false);
    REQUIRE(is_live((Handle)handle, PHYSICAL), INVALID_VALUE);
    return --((Object *)handle)->references ? 0 : destroy((Handle)handle, PHYSICAL);
}

int cuMemRetainAllocationHandle(Address *handle, void *pointer) {
    CALL(false);
    Range *range = overlapping((Address)pointer, 1, MAPPED);
    REQUIRE(range, INVALID_VALUE);
    range->physical->references++;
    *handle = (Address)range->physical;
    return 0;
}

int cuMemMap(Address pointer, size_t size, size_t offset, Address handle, Address flags) {
    CALL(false);
    REQUIRE(!offset && !flags && is_live((Handle)handle, PHYSICAL) && overlapping(pointer, size, RESERVED), INVALID_VALUE);
    add(MAPPED, pointer, size, 0)->physical = (Object *)handle;
    ((Object *)handle)->references++;
    return 0;
}

int cuMemUnmap(Address pointer, size_t size) {
    CALL(false);
    REQUIRE(overlapping(pointer, size, MAPPED), INVALID_VALUE);
    for (Range *range; (range = overlapping(pointer, size, MAPPED)); range->type = 0) cuMemRelease((Address)range->physical);
    return 0;
}

int cuMemSetAccess(Address pointer, size_t size, const Access *access, size_t count) {
    CALL(false);
    REQUIRE(access && count && overlapping(pointer, size, MAPPED), INVALID_VALUE);
    for (Address at = pointer; at < pointer + size; at += BLOCK) overlapping(at, 1, MAPPED)->devices |= !!access->flags << access->location;
    return 0;
}

int cuIpcGetMemHandle(IpcHandle *handle, Address pointer) {
    Address base;
    size_t size;
    TRY(cuMemGetAddressRange_v2(&base, &size, pointer));
    memcpy(handle->bytes + sizeof *handle - sizeof size, &size, sizeof size);
    return 0;
}

int cuIpcOpenMemHandle_v2(Address *pointer, IpcHandle handle, unsigned flags) {
    CALL(true);
    size_t size;
    REQUIRE(flags == 1, INVALID_VALUE);
    memcpy(&size, handle.bytes + sizeof handle - sizeof size, sizeof size);
    return allocate(pointer, size, IPC, current);
}

int cuIpcCloseMemHandle(Address pointer) {
    CALL(true);
    return release(pointer, IPC, INVALID_VALUE);
}

// Anything in a block that still holds an allocation passes for device memory.
static int check_device(Address pointer) {
    REQUIRE(overlapping(pointer, 1, MAPPED) || !overlapping(pointer, 1, RESERVED), INVALID_VALUE);
    REQUIRE(overlapping(pointer / BLOCK * BLOCK, BLOCK, 0), INVALID_VALUE);
    return 0;
}

static int copy(Address to, bool to_device, Address from, bool from_device, size_t size) {
    CALL(true);
    TRY(wait_for_device());
    if (!size) return 0;
    if (to_device) TRY(check_device(to));
    if (from_device) TRY(check_device(from));
    memmove((void *)to, (void *)from, size);
    return 0;
}

int cuMemcpy(Address to, Address from, size_t size) { return copy(to, false, from, false, size); }
int cuMemcpyHtoD_v2(Address to, const void *from, size_t size) { return copy(to, true, (Address)from, false, size); }
int cuMemcpyDtoH_v2(void *to, Address from, size_t size) { return copy((Address)to, false, from, true, size); }
int cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t size, Handle stream) { return check_stream(stream) ?: cuMemcpyHtoD_v2(to, from, size); }
int cuMemcpyDtoHAsync_v2(void *to, Address from, size_t size, Handle stream) { return check_stream(stream) ?: cuMemcpyDtoH_v2(to, from, size); }

int cuMemcpyDtoD_v2(Address to, Address from, size_t size) {
    static int copies;
    CALL(true);
    if (getenv("SIM_BAD_COPY") && ++copies == atoi(getenv("SIM_BAD_COPY"))) {
        Range *third = ranges;
        while (third->type != DEVICE || third->start == to || third->start == from) third++;
        memset((char *)third->start + third->size / 2, 0x3f, 8);
    }
    return copy(to, true, from, true, size);
}

static Address row_of(const Corner *corner, size_t row) {
    return (corner->type == HOST_MEMORY ? (Address)corner->host : corner->device) + (corner->y + row) * corner->pitch + corner->x;
}

int cuMemcpy2D_v2(const Copy2D *c) {
    CALL(true);
    REQUIRE(c, INVALID_VALUE);
    bool to_device = c->to.type == DEVICE_MEMORY, from_device = c->from.type == DEVICE_MEMORY;
    for (size_t row = 0; row < c->height; row++)
        TRY(copy(row_of(&c->to, row), to_device, row_of(&c->from, row), from_device, c->width));
    return 0;
}

int cuMemsetD8Async(Address to, unsigned char value, size_t size, Handle stream) {
    CALL(true);
    TRY(check_stream(stream));
    if (size) TRY(check_device(to));
    if (sim_on_work) sim_on_work(0, size);
    memset((void *)to, value, size);
    return 0;
}

int cuMemsetD8_v2(Address to, unsigned char value, size_t size) { return cuMemsetD8Async(to, value, size, 0); }

int cuMemsetD32_v2(Address to, unsigned value, size_t count) {
    CALL(true);
    TRY(check_device(to));
    while (count--) ((unsigned *)to)[count] = value;
    return 0;
}
