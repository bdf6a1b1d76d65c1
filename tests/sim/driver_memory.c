// Allocations and mappings. Device memory is host memory from one arena.
#include "driver.h"
#include <stdlib.h>
#include <string.h>

enum Type { DEVICE = 1, PINNED, ORDERED, RESERVED, IPC, REGISTERED, MAPPED, OF_GRAPH, OF_MODULE };
enum { RANGES = 4096, BLOCK = 2 << 20, ARENA = 1 << 30 };
enum { MEMORY_TYPE_ATTRIBUTE = 2 };

typedef struct {
    enum Type type;  // 0 once freed
    Address start;
    size_t size;
    Object *owner, *physical;  // the owner is a context or a module
    unsigned devices;  // that may use a mapping
    unsigned long long pending_free;  // the number of a stream-ordered free that has not run
    struct Queue *freed_on;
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

static Range *add(enum Type type, Address start, size_t size, Object *owner) {
    Range *range = ranges;
    while (range < ranges + used && range->type) range++;
    if (range == ranges + RANGES) abort();
    if (range == ranges + used) used++;
    *range = (Range){.type = type, .start = start, .size = size, .owner = owner};
    return range;
}

static int allocate(Address *pointer, size_t size, enum Type type, Object *owner) {
    REQUIRE(pointer && size, INVALID_VALUE);
    REQUIRE(size < ARENA / 4, OUT_OF_MEMORY);
    if (!arena) arena = (Address)map_zeroes(ARENA);
    Address alignment = size >= BLOCK ? BLOCK : 512, start = (arena / BLOCK + 1) * BLOCK;
    for (Range *taken; (taken = overlapping(start, size, 0));) start = (taken->start + taken->size + alignment - 1) & -alignment;
    REQUIRE(start + size <= arena + ARENA, OUT_OF_MEMORY);
    *pointer = add(type, start, size, owner)->start;
    return 0;
}

static int release(Address pointer, enum Type type, int refusal) {
    Range *range = overlapping(pointer, 1, type);
    REQUIRE(range && range->start == pointer && !range->pending_free, refusal);
    range->type = 0;
    return 0;
}

void free_memory_of(Object *owner) {
    for (Range *range = ranges; range < ranges + used; range++)
        if (range->owner == owner) range->type = 0;
}

int cuMemAlloc_v2(Address *pointer, size_t size) {
    CALL(true);
    TRY(refuse_in_capture(false));
    return allocate(pointer, size, DEVICE, current);
}

int cuMemAllocPitch_v2(Address *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    (void)element;
    *pitch = (width + 511) & -512;
    return cuMemAlloc_v2(pointer, *pitch * height);
}

int cuMemAllocManaged(Address *pointer, size_t size, unsigned flags) { return flags ? cuMemAlloc_v2(pointer, size) : INVALID_VALUE; }

// Like the real pool, it gives a stream back what that stream has freed, though the free has not run yet.
int cuMemAllocAsync(Address *pointer, size_t size, Handle stream) {
    CALL(true);
    TRY(check_submission(stream));
    if (capture_of(stream)) return allocate(pointer, size, OF_GRAPH, 0);
    for (Range *range = ranges; pointer && range < ranges + used; range++) {
        if (range->type == ORDERED && range->size == size && range->pending_free && range->freed_on == end_of(stream).queue) {
            range->pending_free = 0;
            *pointer = range->start;
            return 0;
        }
    }
    return allocate(pointer, size, ORDERED, 0);
}

int allocate_variable(Address *pointer, size_t size, Object *module) {
    TRY(allocate(pointer, size, OF_MODULE, module));
    memset((void *)*pointer, 0, size);
    return 0;
}

int cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
    (void)flags;
    CALL(true);
    return allocate((Address *)pointer, size, PINNED, current);
}

// It waits for the device, but not for users of stream-ordered memory.
int cuMemFree_v2(Address pointer) {
    CALL(true);
    if (!pointer || overlapping(pointer, 1, OF_GRAPH)) return 0;
    TRY(refuse_in_capture(false));
    if (overlapping(pointer, 1, ORDERED)) return release(pointer, ORDERED, INVALID_VALUE);
    wait_for_context(current);
    return report_fault() ?: release(pointer, DEVICE, INVALID_VALUE);
}

typedef struct { Range *range; unsigned long long number; } Free;

static bool run_free(void *data) {
    Free *work = data;
    if (work->range->pending_free == work->number) work->range->type = 0;
    return true;
}

int cuMemFreeAsync(Address pointer, Handle stream) {
    static unsigned long long frees;
    CALL(true);
    TRY(check_submission(stream));
    if (!pointer || overlapping(pointer, 1, OF_GRAPH)) return 0;
    Range *range = overlapping(pointer, 1, ORDERED) ?: overlapping(pointer, 1, DEVICE);
    REQUIRE(range && range->start == pointer && !range->pending_free && !capture_of(stream), INVALID_VALUE);
    range->pending_free = ++frees;
    Point point = enqueue(stream, make_work(run_free, &(Free){range, frees}, sizeof(Free)));
    range->freed_on = point.queue;
    wait_for_room(point);
    return 0;
}

int cuMemFreeHost(void *pointer) {
    CALL(true);
    wait_for_context(current);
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
    wait_for_context(current);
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

int cuMemGetAddressRange_v2(Address *base, size_t *size, Address pointer) {
    CALL(true);
    Range *range = overlapping(pointer, 1, MAPPED) ?: overlapping(pointer, 1, 0);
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

bool is_pageable(Address pointer) { return pointer - arena >= ARENA && !overlapping(pointer, 1, REGISTERED); }

// Anything in a block that still holds an allocation passes for device memory.
static bool is_in_a_used_block(Address pointer) {
    return pointer - arena < ARENA ? !!overlapping(pointer / BLOCK * BLOCK, BLOCK, 0) : !is_pageable(pointer);
}

int check_device(Address pointer, size_t size) {
    REQUIRE(overlapping(pointer, 1, MAPPED) || !overlapping(pointer, 1, RESERVED), INVALID_VALUE);
    REQUIRE(is_in_a_used_block(pointer), INVALID_VALUE);
    Range *range = overlapping(pointer, 1, DEVICE);
    REQUIRE(!range || pointer + size <= range->start + range->size, INVALID_VALUE);
    return 0;
}

// What work on `device` gets for a small, aligned access: the memory, or a fault and null.
void *touch(Address pointer, size_t size, int device) {
    Range *range = overlapping(pointer, size, 0);
    bool is_mapped = range || is_in_a_used_block(pointer);
    // As on Grace, where the device goes through the host's page tables.
    is_mapped |= getenv("SIM_GRACE") && is_pageable(pointer) && is_mapped_on_host(pointer);
    if (range && (range->type == RESERVED || range->type == MAPPED)) {
        Range *mapping = overlapping(pointer, size, MAPPED);
        is_mapped = mapping && mapping->devices >> device & 1;
    }
    if (!is_mapped) fault();
    return is_mapped ? (void *)pointer : 0;
}

void corrupt_other_than(Address one, Address another) {
    Range *third = ranges;
    while (third->type != DEVICE || third->start == one || third->start == another) third++;
    memset((char *)third->start + third->size / 2, 0x3f, 8);
}
