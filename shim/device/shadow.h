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
#define ATOMIC_REPLACE(place, old, value) atomicCAS(place, old, value)
#define ATOMIC_BACK(place) atomicSub(place, 1)
#define PUBLISH() __threadfence_system()
#define PAUSE() __nanosleep(1000)
#define STORE_POSITION(to, of) do { to->of[0] = of##Idx.x; to->of[1] = of##Idx.y; to->of[2] = of##Idx.z; } while (0)
// Stops the compiler from keeping what the value was made of instead.
#define KEEP(value) asm volatile("" : "+r"(value))
#define SPECIAL_REGISTER(name) ({ uint32_t value; asm("mov.u32 %0, %%" name ";" : "=r"(value)); value; })
// The block's own shared memory, rounded up.
#define SHARED_ROOM SPECIAL_REGISTER("total_smem_size")
// The system's kilobyte of shared memory comes before the block's own from Hopper on, and after it on Ampere and Ada.
// Cooperative groups keep their scratch space there.
#define SHARED_START (__CUDA_ARCH__ >= 900 ? 1024 : 0)
#if __CUDA_ARCH__ / 100 == 8
#define IS_SYSTEMS(offset) \
    ((offset) >= SPECIAL_REGISTER("reserved_smem_offset_1") && (offset) < SPECIAL_REGISTER("reserved_smem_offset_end"))
#else
#define IS_SYSTEMS(offset) false
#endif
#else
#define INLINE static inline
#define ATOMIC_OR(place, bits) __sync_fetch_and_or(place, bits)
#define ATOMIC_MAX(place, value) (*(place) = *(place) > (value) ? *(place) : (value))
#define ATOMIC_NEXT(place) __sync_fetch_and_add(place, 1)
#define ATOMIC_REPLACE(place, old, value) __sync_val_compare_and_swap(place, old, value)
#define ATOMIC_BACK(place) __sync_fetch_and_sub(place, 1)
#define PUBLISH() __sync_synchronize()
#define PAUSE()
#define STORE_POSITION(to, of) for (int axis = 0; axis < 3; axis++) to->of[axis] = 0
#define KEEP(value)
#define SHARED_ROOM 3072
#ifndef SHARED_START
#define SHARED_START 1024
#endif
#define IS_SYSTEMS(offset) false
#endif

typedef unsigned long long Word;

// A device's addresses lie among the host's. The first of the two levels of tables takes the bits that are left.
#if defined(__aarch64__) || defined(FOR_AARCH64)
enum { ADDRESS_BITS = 48 };
#else
enum { ADDRESS_BITS = 47 };
#endif
enum { GRANULE = 64, PART = 4, PAGE_BITS = 21, TABLE_BITS = 13 };
enum { ALL_WRITTEN = 0xffff, LENGTH_SHIFT = 16, LENGTH_MASK = 0x7f, TRACKED = 1 << 23, VERSION_SHIFT = 24 };
enum { REPORTS = 1 << 15, PLACES = 1024, CHANGES = 32, MOST_PAUSES = 1 << 15, TRACERS = 8 };
// The Sanitizer API's flags. An atomic access has the first two.
enum { READS = 1, WRITES = 2, PREFETCHES = 8, PROBLEM_SHIFT = 4, SIZE_SHIFT = 8 };
// No copy needs more alignment than this.
enum { VECTOR = 16 };

enum Problem {
    STRAY_READ, STRAY_WRITE, UNWRITTEN_READ, UNTRACKED_ACCESS, STRAY_SHARED_ACCESS, MISALIGNED_ACCESS, MISALIGNED_SHARED_ACCESS,
    UNWRITTEN_IN_TILE, UNWRITTEN_IN_RESULT, UNWRITTEN_IN_PRODUCT, STRAY_UNLESS_FILLED, PROBLEMS
};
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
    // The hashes of copies that have been checked. See copies.h.
    Word *known_copies;
    Word number, version;
    // Granules up to this version count as written.
    Word written_until;
    // The bytes of the block's shared memory, or 0 if only the device knows that.
    Word shared_bytes;
} Header;

// What some bytes hold. An address is that of one such part, or 0.
typedef struct { Word has_written, unwritten, unwritten_nan; } Contents;

// 16 unwritten bytes, by which their row is recognized in shared memory.
typedef struct { Word address; uint32_t words[4]; } Tracer;

// What a launch has shown so far of whether the unwritten bytes of its tiles matter. See copies.h.
typedef struct {
    Word has_stored_nan, loaded_nan, load_pc;
    Contents surveyed;
    Word tracers, has_stray_map;
} Evidence;

// What the patch gets with each access.
typedef struct {
    Header header;
    Evidence evidence;
    Tracer tracers[TRACERS];
    // How many threads may be in the middle of a report.
    uint32_t reporting;
    // One bit for each problem at each place in the code, which says that it has been reported.
    uint32_t seen[PROBLEMS * PLACES / 32];
} Launch;

typedef struct { Word start, end, version, action; } Change;
typedef struct { Launch *launch; Header header; Word count; Change changes[CHANGES]; } Update;

// The low bits of a patch's data are marks. The first says that the kernel is patched only for another check.
INLINE Launch *launch_of(void *data) { return (Word)data & 1 ? 0 : (Launch *)((Word)data & ~63ull); }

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

// Registers beyond the first dozen are saved and restored at every access. So an access's size and flags share one,
// and in a report its problem does too.
INLINE uint32_t pack(uint32_t size, uint32_t flags) { return size << SIZE_SHIFT | (flags & (READS | WRITES)); }

INLINE enum Problem problem_in(uint32_t access) { return (enum Problem)(access % (1 << SIZE_SHIFT) >> PROBLEM_SHIFT); }

INLINE void write_report(Launch *launch, Word pc, Word address, uint32_t access) {
    uint32_t number = ATOMIC_NEXT(launch->header.reported);
    volatile Report *slot = &launch->header.reports[number % REPORTS];
    slot->stamp = 0;
    slot->pc = pc;
    slot->address = address;
    slot->size = access >> SIZE_SHIFT;
    slot->flags = access & (READS | WRITES);
    slot->problem = problem_in(access);
    slot->launch = launch->header.number;
    STORE_POSITION(slot, block);
    STORE_POSITION(slot, thread);
    PUBLISH();
    slot->stamp = number + 1;
    PUBLISH();
}

// The first thread at each place writes the report. The access may then fault and end the kernel, so no thread goes on to
// make it until every report that has been begun is in the host's memory.
INLINE void report(Launch *launch, enum Problem problem, Word pc, Word address, uint32_t access) {
    // One instruction may use pinned memory, which is not tracked, and also go astray.
    uint32_t place = ((uint32_t)pc / 16 + (problem == UNTRACKED_ACCESS ? (uint32_t)(address >> 30) * 37 : 0)) % PLACES + problem * PLACES;
    access |= problem << PROBLEM_SHIFT;
    KEEP(access);
    uint32_t bit = 1u << place % 32, *seen = &launch->seen[place / 32];
    if (!(*(volatile uint32_t *)seen & bit)) {
        ATOMIC_NEXT(&launch->reporting);
        PUBLISH();
        if (!(ATOMIC_OR(seen, bit) & bit)) write_report(launch, pc, address, access);
        ATOMIC_BACK(&launch->reporting);
    }
    if (problem_in(access) == UNWRITTEN_READ) return;
    volatile uint32_t *reporting = &launch->reporting;
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int pauses = 0; *reporting && pauses < MOST_PAUSES; pauses++) PAUSE();
}

INLINE bool is_newer(Word word, const Word *version) { return word >= (*version + 1) << VERSION_SHIFT; }

// What is wrong with an access that lies in one granule, or PROBLEMS.
INLINE enum Problem judge(Launch *launch, Word address, uint32_t access) {
    Word *place = find_word(launch->header.pages, address);
    if (!place) return UNTRACKED_ACCESS;
    enum Problem problem = UNTRACKED_ACCESS;
    uint32_t *bits = (uint32_t *)place, low = (uint32_t)*place, length = low >> LENGTH_SHIFT & LENGTH_MASK, start = address % GRANULE;
    uint32_t end = start + (access >> SIZE_SHIFT), touched = parts(start, end);
    if (end <= length && (low & touched) == touched) return PROBLEMS;
    // Atomics on one or two bytes are made of atomics on the whole word around them.
    if (end <= length || (access == pack(PART, READS | WRITES) && start < length)) {
        // The cache may have an older word than another block of this kernel has left. A load that has some written
        // bytes may be a struct with its padding.
        bool is_fine = !(access & READS) || (*(volatile uint32_t *)bits & touched);
        if (access & WRITES) ATOMIC_OR(bits, touched);
        if (is_fine) return PROBLEMS;
        problem = UNWRITTEN_READ;
    } else if (low & TRACKED) {
        problem = access & WRITES ? STRAY_WRITE : STRAY_READ;
    }
    Word word = *(volatile Word *)place;
    if (is_newer(word, &launch->header.version)) return PROBLEMS;
    return problem == UNWRITTEN_READ && !is_newer(word, &launch->header.written_until) ? PROBLEMS : problem;
}

// The instruction's `size` is a power of two, of which it uses the first `used` bytes.
INLINE void check_first_bytes(Launch *launch, Word pc, Word address, uint32_t size, uint32_t used, uint32_t flags) {
    if (!launch || (flags & PREFETCHES)) return;
    bool is_aligned = !((uint32_t)address & (size - 1));
    uint32_t access = pack(is_aligned ? used : size, flags);
    KEEP(access);
    enum Problem problem = is_aligned ? judge(launch, address, access) : MISALIGNED_ACCESS;
    if (problem != PROBLEMS) report(launch, problem, pc, address, access);
}

INLINE void check_global(Launch *launch, Word pc, Word address, uint32_t size, uint32_t flags) {
    check_first_bytes(launch, pc, address, size, size, flags);
}

// `size` is a power of two, or a multiple of VECTOR. Returns whether the access is fine.
INLINE bool check_shared(Launch *launch, Word pc, uint32_t offset, uint32_t size, uint32_t flags) {
    if (!launch) return true;
    // In a cluster, the bits above these name a block.
    offset %= 1 << 24;
    uint32_t alignment = size < VECTOR ? size : VECTOR, bytes = (uint32_t)launch->header.shared_bytes;
    bool is_misaligned = offset & (alignment - 1);
    if (!is_misaligned && (offset + size <= SHARED_START + (bytes ? bytes : SHARED_ROOM) || IS_SYSTEMS(offset))) return true;
    enum Problem problem = is_misaligned ? MISALIGNED_SHARED_ACCESS : STRAY_SHARED_ACCESS;
    report(launch, problem, pc, offset - SHARED_START, pack(is_misaligned ? alignment : size, flags));
    return false;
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
    const Evidence none = {0, 0, 0, {0, 0, 0}, 0, 0};
    if (thread == 0) given->launch->header = given->header, given->launch->evidence = none;
    for (Word at = thread; at < PROBLEMS * PLACES / 32; at += threads) given->launch->seen[at] = 0;
    for (const Change *change = given->changes; change < given->changes + given->count; change++) {
        Word first = change->start / GRANULE;
        for (Word at = first + ((thread - first) & (threads - 1)); at * GRANULE < change->end; at += threads) {
            Word *place = find_word(given->header.pages, at * GRANULE);
            if (place) apply(change, place, at * GRANULE);
        }
    }
}
