// The scan that `--values` runs after a launch: it sums up each operand, and reports that to a ring on the host.
//
// Some blocks of the grid share an operand. Each adds its tally to the operand's accumulator, and the last of them reports
// the total and leaves the accumulator zeroed. So a scan needs nothing cleared for it, and a graph can replay it.
//
// shim/src/checks/values/layout.rs has the same structs. The tests compile this file as C for the host.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define ATOMIC_ADD(place, value) atomicAdd(place, value)
#define ATOMIC_MAX(place, value) atomicMax(place, value)
#define ATOMIC_TAKE(place) atomicExch(place, 0)
#define FENCE() __threadfence()
#define PUBLISH() __threadfence_system()
#else
#define INLINE static inline
#define UNROLLED
#define ROLLED
#define ATOMIC_ADD(place, value) __sync_fetch_and_add(place, value)
#define ATOMIC_MAX(place, value) (*(place) = *(place) > (value) ? *(place) : (value))
#define ATOMIC_TAKE(place) __sync_fetch_and_and(place, 0)
#define FENCE() __sync_synchronize()
#define PUBLISH() __sync_synchronize()
#endif

typedef unsigned long long Word;
#define TOP_BIT (1ull << 63)

enum { THREADS = 256, FEW_OPERANDS = 8, MANY_OPERANDS = 168, REPORTS = 1 << 17, FORMAT_BITS = 8 };
enum { CHUNK_BYTES = 16, CHUNKS_IN_FLIGHT = 4 };
enum Format {
    UNTYPED, FLOAT64, FLOAT32, FLOAT16, BFLOAT16, E4M3, E4M3_FNUZ, E5M2, E5M2_FNUZ, E8M0,
    SIGNED64, SIGNED32, SIGNED16, SIGNED8, UNSIGNED64, UNSIGNED32, UNSIGNED16, UNSIGNED8
};

// An element's key is a signed integer that sorts as its value does. `greatest` is the greatest finite key with its top bit
// flipped, and `least` is the complement of the same for the least one. So a tally of nothing is all zeroes.
typedef struct { Word hash, nans, infinities, least, greatest; } Tally;
typedef struct { Tally tally; uint32_t arrivals; } Accumulator;

typedef struct __attribute__((aligned(16))) {
    Word scan;
    Tally tally;
    uint32_t index, count, format;
    // Its number, counted from 1. It is written last.
    uint32_t stamp;
} Report;

typedef struct {
    Word address, bytes;
    // Its blocks are those from the previous operand's `end_block` up to this one.
    uint32_t end_block;
    // The format is in the low bits. The others are the operand's place in `is_freed`, or 0 if it has none.
    uint32_t format_and_flag;
} Operand;

typedef struct {
    // A ring in the host's memory, and how many reports it has been given.
    Report *reports;
    uint32_t *reported;
    // One for each operand.
    Accumulator *accumulators;
    // A graph may outlive memory that it was captured with. The host sets the memory's flag before it goes.
    const volatile uint8_t *is_freed;
    Word number;
    // This launch has `count` of the scan's `total` operands, from the one at `first`.
    uint32_t first, count, total, unused;
} Header;

typedef struct { Header header; Operand operands[FEW_OPERANDS]; } SmallScan;
typedef struct { Header header; Operand operands[MANY_OPERANDS]; } LargeScan;
typedef struct __attribute__((aligned(16))) { Word low, high; } Chunk;

// How a format's bits become keys, and which keys are not numbers.
typedef struct {
    int bits;
    // A float has a sign and a magnitude. Any other format is an integer, as far as its order goes.
    bool has_magnitude, is_unsigned, has_infinity, is_negative_zero_nan;
    // The key of the greatest finite value. That of the least is its complement, or the least key if there is no magnitude.
    long long highest;
} Encoding;

INLINE Encoding encoding_of(uint32_t format) {
    Encoding encoding = {8, format < E8M0, format == E8M0 || format >= UNSIGNED64, false, format == E4M3_FNUZ || format == E5M2_FNUZ, 0x7f};
    if (format >= SIGNED64) encoding.bits = 64 >> (format - SIGNED64) % 4, encoding.highest = (TOP_BIT - 1) >> (64 - encoding.bits);
    if (format == FLOAT64) encoding.bits = 64, encoding.highest = 0x7fefffffffffffff;
    if (format == FLOAT32) encoding.bits = 32, encoding.highest = 0x7f7fffff;
    if (format == FLOAT16) encoding.bits = 16, encoding.highest = 0x7bff;
    if (format == BFLOAT16) encoding.bits = 16, encoding.highest = 0x7f7f;
    if (format == E5M2) encoding.highest = 0x7b;
    if (format == E4M3 || format == E8M0) encoding.highest = 0x7e;
    encoding.has_infinity = format <= BFLOAT16 || format == E5M2;
    return encoding;
}

INLINE void merge(Tally *tally, Tally other) {
    tally->hash += other.hash;
    tally->nans += other.nans;
    tally->infinities += other.infinities;
    if (other.least > tally->least) tally->least = other.least;
    if (other.greatest > tally->greatest) tally->greatest = other.greatest;
}

INLINE void add_keys(Tally *tally, long long least, long long greatest) {
    Tally keys = {0, 0, 0, ~(least ^ TOP_BIT), greatest ^ TOP_BIT};
    merge(tally, keys);
}

// Each step can be undone, so a change to one word always changes the sum.
INLINE Word mix(Word word) {
    word = (word ^ word >> 32) * 0xd6e8feb86659fd93ull;
    return word ^ word >> 32;
}

INLINE Word hash_of(Chunk chunk, Word index) {
    Word place = (index + 1) * 0x9e3779b97f4a7c15ull;
    return mix(chunk.low + place) + mix(chunk.high - place);
}

INLINE uint32_t quarter(Chunk chunk, int at) { return (uint32_t)((at < 2 ? chunk.low : chunk.high) >> at % 2 * 32); }

INLINE uint32_t count_likely_nans(Chunk chunk) {
    uint32_t count = 0;
    UNROLLED for (int at = 0; at < 4; at++) {
        uint32_t word = quarter(chunk, at), magnitude = word & 0x7fffffff;
        count += magnitude == 0x7fc00000 || magnitude == 0x7ff80000 || word == 0x7fffffff;
    }
    return count;
}

// Adds all that needs no look at the chunk's elements.
INLINE void add_bytes(Tally *tally, Chunk chunk, Word index, bool has_type) {
    tally->hash += hash_of(chunk, index);
    if (!has_type) tally->nans += count_likely_nans(chunk);
}

// Looks at each whole element in the chunk's first `bytes`.
INLINE void add_elements(Tally *tally, Encoding encoding, Chunk chunk, int bytes) {
    int unused = 64 - encoding.bits;
    ROLLED for (int bit = 0; bit + encoding.bits <= 8 * bytes; bit += encoding.bits) {
        Word top = (bit < 64 ? chunk.low : chunk.high) >> bit % 64 << unused;
        if (encoding.is_unsigned) top ^= TOP_BIT;
        if (encoding.has_magnitude && top & TOP_BIT) top ^= TOP_BIT - 1;
        long long key = (long long)top >> unused, magnitude = encoding.has_magnitude && key < 0 ? ~key : key;
        if (magnitude <= encoding.highest && !(encoding.is_negative_zero_nan && key == -1)) add_keys(tally, key, key);
        else if (encoding.has_infinity && magnitude - 1 == encoding.highest) tally->infinities++;
        else tally->nans++;
    }
}

// The short way with a whole chunk of elements of up to 32 bits. NaNs and infinities have the outermost keys, so the two
// extremes show whether there is any. If so, this adds nothing and returns false.
INLINE bool add_finite_elements(int32_t extremes[2], Encoding encoding, Chunk chunk, int bits) {
    uint32_t bias = encoding.is_unsigned ? 1u << 31 : 0, flip = encoding.has_magnitude ? INT32_MAX : 0;
    int32_t least = INT32_MAX, greatest = INT32_MIN;
    UNROLLED for (int bit = 0; bit < 128; bit += bits) {
        // The bits below the element are its neighbour's, and do not change its order.
        int32_t top = (int32_t)(quarter(chunk, bit / 32) << bit % 32 ^ bias), key = top ^ (top >> 31 & flip);
        least = key < least ? key : least;
        greatest = key > greatest ? key : greatest;
    }
    int32_t highest = (int32_t)encoding.highest, lowest = encoding.has_magnitude ? ~highest : INT32_MIN;
    if (greatest >> (32 - bits) > highest || least >> (32 - bits) < lowest) return false;
    extremes[0] = least < extremes[0] ? least : extremes[0];
    extremes[1] = greatest > extremes[1] ? greatest : extremes[1];
    return true;
}

#if __CUDA_ARCH__ >= 800
// The lesser or the greater of each pair of floats in two words. A NaN wins, and -0 is less than 0.
#define PICK(operation, one, other) asm(operation " %0, %0, %1;" : "+r"(one) : "r"(other))
#define CONDENSE_FLOATS(type)                                                \
    UNROLLED for (int at = 1; at < 4 * CHUNKS_IN_FLIGHT; at++) {             \
        PICK("min.NaN." type, least, quarter(chunks[at / 4], at % 4));       \
        PICK("max.NaN." type, greatest, quarter(chunks[at / 4], at % 4));    \
    }
#endif

// Makes one chunk that has the same extremes as all those in flight, and is finite only if they are. A scan of narrow
// elements could not keep up with memory if it made a key of each. Returns false if it has no way to do so.
INLINE bool condense(Chunk *condensed, const Chunk *chunks, uint32_t format, int bits) {
    uint32_t least = quarter(chunks[0], 0), greatest = least;
    if (bits == 8) {
        UNROLLED for (int at = 1; at < 4 * CHUNKS_IN_FLIGHT; at++) {
            least &= quarter(chunks[at / 4], at % 4);
            greatest |= quarter(chunks[at / 4], at % 4);
        }
        // This works for a mask, whose bytes are 0 or 1.
        if (greatest & 0xfefefefe) return false;
    }
#ifdef CONDENSE_FLOATS
    else if (bits == 32 && format == FLOAT32) CONDENSE_FLOATS("f32")
    else if (bits == 16 && format == FLOAT16) CONDENSE_FLOATS("f16x2")
    else if (bits == 16 && format == BFLOAT16) CONDENSE_FLOATS("bf16x2")
#endif
    else return (void)format, false;
    condensed->low = condensed->high = (Word)greatest << 32 | least;
    return true;
}

// Adds every `step`th of the `count` aligned chunks, after skipping `first`. It goes from the end to the start, since the
// cache has what the program's kernel wrote last, and its next kernel is likely to begin at the start.
// `bits` is the size of an element for the short way, 0 for no type, or 64 for the long way.
INLINE void add_chunks(Tally *tally, uint32_t format, const Chunk *chunks, Word count, Word first, uint32_t step, int bits) {
    Encoding encoding = encoding_of(format);
    int32_t extremes[2] = {INT32_MAX, INT32_MIN};
    long long index = count - 1 - first;
    ROLLED while (index >= 0) {
        // The chunks whose elements have yet to be looked at.
        int left = 1;
        if (index >= (CHUNKS_IN_FLIGHT - 1) * step) {
            Chunk loaded[CHUNKS_IN_FLIGHT], condensed;
            UNROLLED for (int at = 0; at < CHUNKS_IN_FLIGHT; at++) loaded[at] = chunks[index - at * step];
            bool is_done = !bits || (condense(&condensed, loaded, format, bits) && add_finite_elements(extremes, encoding, condensed, bits));
            UNROLLED for (int at = 0; at < CHUNKS_IN_FLIGHT; at++) add_bytes(tally, loaded[at], index - at * step, bits);
            left = is_done ? 0 : CHUNKS_IN_FLIGHT;
            if (is_done) index -= CHUNKS_IN_FLIGHT * step;
        } else {
            add_bytes(tally, chunks[index], index, bits);
        }
        // These are loaded again, from the cache, since a rolled loop cannot index registers.
        ROLLED for (; left; left--, index -= step)
            if (bits == 64 || (bits && !add_finite_elements(extremes, encoding, chunks[index], bits)))
                add_elements(tally, encoding, chunks[index], CHUNK_BYTES);
    }
    if (bits % 64 && extremes[0] <= extremes[1]) add_keys(tally, extremes[0] >> (32 - bits) % 32, extremes[1] >> (32 - bits) % 32);
}

// Reads no byte past the `bytes` that there are, since the next may be on an unmapped page.
INLINE Chunk load_chunk(Word address, int bytes) {
    Chunk chunk = {0, 0};
    UNROLLED for (int at = 0; at < CHUNK_BYTES; at++) {
        Word byte = at < bytes ? ((const uint8_t *)address)[at] : 0;
        if (at < 8) chunk.low |= byte << at % 8 * 8;
        else chunk.high |= byte << at % 8 * 8;
    }
    return chunk;
}

INLINE uint32_t format_of(const Operand *operand) { return operand->format_and_flag % (1 << FORMAT_BITS); }

INLINE bool is_freed(const Header *header, const Operand *operand) {
    uint32_t flag = operand->format_and_flag >> FORMAT_BITS;
    return flag && header->is_freed[flag];
}

// The share of one of the `threads` that an operand has.
INLINE Tally tally_share(const Operand *operand, uint32_t thread, uint32_t threads) {
    uint32_t format = format_of(operand);
    Encoding encoding = encoding_of(format);
    Tally tally = {thread ? 0 : mix(operand->bytes), 0, 0, 0, 0};
    const Chunk *chunks = (const Chunk *)operand->address;
    Word count = operand->address % CHUNK_BYTES ? 0 : operand->bytes / CHUNK_BYTES;
    ROLLED for (Word next = count + thread; next * CHUNK_BYTES < operand->bytes; next += threads) {
        Word rest = operand->bytes - next * CHUNK_BYTES;
        int bytes = rest < CHUNK_BYTES ? (int)rest : CHUNK_BYTES;
        Chunk chunk = load_chunk(operand->address + next * CHUNK_BYTES, bytes);
        add_bytes(&tally, chunk, next, format != UNTYPED);
        if (format != UNTYPED) add_elements(&tally, encoding, chunk, bytes);
    }
    // Each call is compiled for its own size of element.
    if (format == UNTYPED) add_chunks(&tally, format, chunks, count, thread, threads, 0);
    else if (encoding.bits == 64 || encoding.is_negative_zero_nan) add_chunks(&tally, format, chunks, count, thread, threads, 64);
    else if (encoding.bits == 32) add_chunks(&tally, format, chunks, count, thread, threads, 32);
    else if (encoding.bits == 16) add_chunks(&tally, format, chunks, count, thread, threads, 16);
    else add_chunks(&tally, format, chunks, count, thread, threads, 8);
    return tally;
}

// A block's operand, and its place among that operand's blocks.
typedef struct { uint32_t index, block, blocks; } Share;

INLINE Share share_of(const Header *header, const Operand *operands, uint32_t block) {
    uint32_t low = 0, high = header->count - 1;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (block < operands[middle].end_block) high = middle;
        else low = middle + 1;
    }
    uint32_t start = low ? operands[low - 1].end_block : 0;
    Share share = {low, block - start, operands[low].end_block - start};
    return share;
}

// One thread of each block calls this, with the block's tally.
INLINE void finish_block(const Header *header, const Operand *operand, Share share, Tally tally) {
    if (share.blocks > 1) {
        Accumulator *sum = &header->accumulators[share.index];
        ATOMIC_ADD(&sum->tally.hash, tally.hash);
        if (tally.nans) ATOMIC_ADD(&sum->tally.nans, tally.nans);
        if (tally.infinities) ATOMIC_ADD(&sum->tally.infinities, tally.infinities);
        ATOMIC_MAX(&sum->tally.least, tally.least);
        ATOMIC_MAX(&sum->tally.greatest, tally.greatest);
        FENCE();
        // The weights add up to 0, and no fewer than all of them do.
        uint32_t weight = share.block ? 1 : 1 - share.blocks;
        if (ATOMIC_ADD(&sum->arrivals, weight) + weight) return;
        FENCE();
        tally.hash = ATOMIC_TAKE(&sum->tally.hash);
        tally.nans = ATOMIC_TAKE(&sum->tally.nans);
        tally.infinities = ATOMIC_TAKE(&sum->tally.infinities);
        tally.least = ATOMIC_TAKE(&sum->tally.least);
        tally.greatest = ATOMIC_TAKE(&sum->tally.greatest);
    }
    uint32_t number = ATOMIC_ADD(header->reported, 1);
    Report *slot = &header->reports[number % REPORTS];
    slot->scan = header->number;
    slot->tally = tally;
    slot->index = header->first + share.index;
    slot->count = header->total;
    slot->format = format_of(operand);
    PUBLISH();
    *(volatile uint32_t *)&slot->stamp = number + 1;
}
