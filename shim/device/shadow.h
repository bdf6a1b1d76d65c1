// The shadow that `--kernels` keeps on the device, and the check of one access against it.
//
// One word describes 64 bytes, a granule: how many of them are in bounds, and which of their 4-byte parts have been
// written. It also has a version, the number of the change that set it. Streams apply the host's changes in their own
// time, so a change never replaces a newer one, and a launch ignores granules that are newer than itself.
//
// shim/src/checks/bounds/layout.rs has the same structs. The tests compile this file as C for the host.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define INLINE static __device__ __forceinline__
#define ATOMIC_OR(place, bits) atomicOr(place, bits)
#define ATOMIC_MAX(place, value) atomicMax(place, value)
#define ATOMIC_NEXT(place) atomicAdd(place, 1)
#define PUBLISH() __threadfence_system()
#define STORE_POSITION(to, of) do { to->of[0] = of##Idx.x; to->of[1] = of##Idx.y; to->of[2] = of##Idx.z; } while (0)
// Stops the compiler from keeping what the value was made of instead.
#define KEEP(value) asm volatile("" : "+r"(value))
#else
#define INLINE static inline
#define ATOMIC_OR(place, bits) __sync_fetch_and_or(place, bits)
#define ATOMIC_MAX(place, value) (*(place) = *(place) > (value) ? *(place) : (value))
#define ATOMIC_NEXT(place) __sync_fetch_and_add(place, 1)
#define PUBLISH() __sync_synchronize()
#define STORE_POSITION(to, of) for (int axis = 0; axis < 3; axis++) to->of[axis] = 0
#define KEEP(value)
#endif

typedef unsigned long long Word;

enum { GRANULE = 64, PART = 4, PAGE_BITS = 21, TABLE_BITS = 13, ADDRESS_BITS = PAGE_BITS + 2 * TABLE_BITS };
enum { ALL_WRITTEN = 0xffff, LENGTH_SHIFT = 16, LENGTH_MASK = 0x7f, TRACKED = 1 << 23, VERSION_SHIFT = 24 };
enum { REPORTS = 1 << 15, PLACES = 1024, CHANGES = 32 };
// The Sanitizer API's flags. An atomic access has the first two.
enum { READS = 1, WRITES = 2, PREFETCHES = 8, SIZE_SHIFT = 8 };

enum Problem { STRAY_READ, STRAY_WRITE, UNWRITTEN_READ, UNTRACKED_ACCESS, STRAY_SHARED_ACCESS, PROBLEMS };
enum Action { UNTRACK, FORBID, ALLOW_UNWRITTEN, ALLOW_WRITTEN, MARK_WRITTEN };

typedef struct {
    Word launch, pc, address;
    uint32_t block[3], thread[3];
    uint32_t size, flags, problem;
    // Its number, counted from 1. It is written last.
    uint32_t stamp;
} Report;

typedef struct {
    // Two levels, and then the words of one page.
    Word ***pages;
    // A ring in the host's memory, and how many reports it has been given.
    Report *reports;
    uint32_t *reported;
    Word number, version;
    // Granules up to this version count as written.
    Word written_until;
    // The first offset past the block's shared memory, or 0 if only the device knows that.
    Word shared_end;
} Header;

// What the patch gets with each access.
typedef struct {
    Header header;
    // One bit for each place in the code that has been reported.
    uint32_t seen[PROBLEMS][PLACES / 32];
} Launch;

typedef struct { Word start, end, version, action; } Change;
typedef struct { Launch *launch; Header header; Word count; Change changes[CHANGES]; } Update;

INLINE Word *find_word(Word ***pages, Word address) {
    if (address >> ADDRESS_BITS) return 0;
    Word **table = pages[address >> (PAGE_BITS + TABLE_BITS)];
    if (!table) return 0;
    Word *page = table[(address >> PAGE_BITS) % (1 << TABLE_BITS)];
    return page ? page + address % (1 << PAGE_BITS) / GRANULE : 0;
}

// The bits of the parts that these bytes of a granule touch.
INLINE uint32_t parts(uint32_t start, uint32_t end) {
    return (1u << (end + PART - 1) / PART) - (1u << start / PART);
}

// Registers beyond the first dozen are saved and restored at every access. So an access's size and flags share one.
INLINE uint32_t pack(uint32_t size, uint32_t flags) { return size << SIZE_SHIFT | (flags & (READS | WRITES)); }

INLINE void report(Launch *launch, enum Problem problem, Word pc, Word address, uint32_t access) {
    uint32_t place = (uint32_t)(pc / 16) % PLACES, bit = 1u << place % 32, *seen = &launch->seen[problem][place / 32];
    if ((*(volatile uint32_t *)seen & bit) || (ATOMIC_OR(seen, bit) & bit)) return;
    uint32_t number = ATOMIC_NEXT(launch->header.reported);
    volatile Report *slot = &launch->header.reports[number % REPORTS];
    slot->stamp = 0;
    slot->pc = pc;
    slot->address = address;
    slot->size = access >> SIZE_SHIFT;
    slot->flags = access & (READS | WRITES);
    slot->problem = problem;
    slot->launch = launch->header.number;
    STORE_POSITION(slot, block);
    STORE_POSITION(slot, thread);
    PUBLISH();
    slot->stamp = number + 1;
    // The access itself may fault.
    PUBLISH();
}

// An access is aligned to its size, so it lies in one granule.
INLINE void check_global(Launch *launch, Word pc, Word address, uint32_t size, uint32_t flags) {
    if (!launch || (flags & PREFETCHES)) return;
    uint32_t access = pack(size, flags);
    KEEP(access);
    Word *place = find_word(launch->header.pages, address);
    enum Problem problem = UNTRACKED_ACCESS;
    if (place) {
        uint32_t *bits = (uint32_t *)place, low = (uint32_t)*place, length = low >> LENGTH_SHIFT & LENGTH_MASK, start = address % GRANULE;
        uint32_t whole = start + (access >> SIZE_SHIFT), end = whole < GRANULE ? whole : GRANULE, touched = parts(start, end);
        if (end <= length && (low & touched) == touched) return;
        // Atomics on one or two bytes are made of atomics on the whole word around them.
        if (end <= length || (access == pack(PART, READS | WRITES) && start < length)) {
            // The cache may have an older word than another block of this kernel has left. A load that has some written
            // bytes may be a struct with its padding.
            bool is_fine = !(access & READS) || (*(volatile uint32_t *)bits & touched);
            if (access & WRITES) ATOMIC_OR(bits, touched);
            if (is_fine) return;
            problem = UNWRITTEN_READ;
        } else if (low & TRACKED) {
            problem = access & WRITES ? STRAY_WRITE : STRAY_READ;
        }
        Word version = *(volatile Word *)place >> VERSION_SHIFT;
        if (version > launch->header.version || (problem == UNWRITTEN_READ && version <= launch->header.written_until)) return;
    }
    report(launch, problem, pc, address, access);
}

// `room` is an upper bound on the block's shared memory.
INLINE void check_shared(Launch *launch, Word pc, uint32_t offset, uint32_t size, uint32_t flags, uint32_t room) {
    // In a cluster, the bits above these name a block.
    offset %= 1 << 24;
    if (launch && offset + size > (launch->header.shared_end ? launch->header.shared_end : room))
        report(launch, STRAY_SHARED_ACCESS, pc, offset, pack(size, flags));
}

INLINE void apply(const Change *change, Word *place, Word address) {
    Word word = change->version << VERSION_SHIFT, rest = change->end - address, length = rest < GRANULE ? rest : GRANULE;
    if (change->action == MARK_WRITTEN) {
        uint32_t start = change->start > address ? change->start - address : 0;
        if (*(volatile Word *)place < word) ATOMIC_OR(place, (Word)parts(start, length));
        return;
    }
    if (change->action != UNTRACK) word |= TRACKED;
    if (change->action >= ALLOW_UNWRITTEN) word |= length << LENGTH_SHIFT;
    if (change->action == ALLOW_WRITTEN) word |= ALL_WRITTEN;
    ATOMIC_MAX(place, word);
}

// Each granule belongs to one thread, which keeps its changes in order. `threads` is a power of two.
INLINE void update(const Update *given, Word thread, Word threads) {
    if (thread == 0) given->launch->header = given->header;
    for (Word at = thread; at < PROBLEMS * PLACES / 32; at += threads) given->launch->seen[at / (PLACES / 32)][at % (PLACES / 32)] = 0;
    for (const Change *change = given->changes; change < given->changes + given->count; change++) {
        Word first = change->start / GRANULE;
        for (Word at = first + ((thread - first) & (threads - 1)); at * GRANULE < change->end; at += threads) {
            Word *place = find_word(given->header.pages, at * GRANULE);
            if (place) apply(change, place, at * GRANULE);
        }
    }
}
