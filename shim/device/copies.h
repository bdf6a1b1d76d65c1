// The checks of copies that one instruction makes between global and shared memory: `cp.async`, bulk copies, and the tiles of
// tensor maps.
//
// A tile has no mask. A correct kernel may load unwritten bytes with it, and mask them afterwards. So a tile that is written
// in part is blamed only on evidence, of which there are two kinds:
//
// - Its unwritten bytes look like a NaN, and the launch stores a NaN.
// - Its first unwritten row turns up in an operand of the tensor cores, on the axis that they sum over. No mask can undo that.
//
// The Sanitizer API shows no tile that is stored, and before 13.3 none that is loaded. A survey after the launch then looks at
// all that each tensor map covers. Of a map that the kernel finds in memory or makes itself, only the bounds are checked.
#pragma once
#include "shadow.h"

enum { KNOWN_COPIES = 1 << 15, OUTER_AXES = 4, TILE_ALIGNMENT = 128, LARGEST_SIZE = (1 << (32 - SIZE_SHIFT)) - 1 };

// Rows of bytes. An axis that is not used has a count of 1.
typedef struct {
    Word start, row_bytes, strides[OUTER_AXES];
    uint32_t counts[OUTER_AXES];
} Rows;

// A step that seeks has many threads. Any other has one, and acts on what was found.
enum Step { SEEK_CONTENTS, JUDGE_CONTENTS, SEEK_EDGE, ADD_TRACER, REMOVE_TRACERS, SEEK_MAPS };

typedef struct {
    Launch *launch;
    Rows rows;
    // Reports are told apart by their place in the code, so each map of a launch has a place of its own.
    Word place;
    // The kernel also stores tiles, so this map may be of a result.
    uint32_t may_be_stored;
    uint32_t step;
} Survey;

// The first half of a CUtensorMap, as the code that ptxas makes for `tensormap.replace` lays it out.
typedef struct {
    Word start;
    // Bits 0 to 2: 0 if it is tiled. 4 to 6: the rank, less 1. 7 to 10: the type. 11 and 12: the interleaving.
    uint32_t format;
    // In units of 16 bytes, with four more bits of each in the next word.
    uint32_t strides[OUTER_AXES], stride_tops;
    uint32_t last_indices[1 + OUTER_AXES];
    // Three bits for each axis: the step, less 1.
    uint16_t steps;
    uint8_t unused, last_in_box[1 + OUTER_AXES];
} TensorMap;

INLINE Word row_count(const Rows *rows) { return (Word)rows->counts[0] * rows->counts[1] * rows->counts[2] * rows->counts[3]; }

INLINE Word row_start(const Rows *rows, uint32_t row) {
    Word start = rows->start;
    if (row < rows->counts[0]) return start + row * rows->strides[0];
    for (int axis = 0; axis < OUTER_AXES; axis++) start += row % rows->counts[axis] * rows->strides[axis], row /= rows->counts[axis];
    return start;
}

INLINE Word hash_of(const Launch *launch, const Rows *rows) {
    const Word MIX = 0x9e3779b97f4a7c15;
    Word hash = ((launch->header.number * MIX ^ rows->start) * MIX ^ rows->row_bytes) * MIX;
    for (int axis = 0; axis < OUTER_AXES; axis++) hash = (hash ^ (rows->strides[axis] << 16 | rows->counts[axis])) * MIX;
    return hash;
}

// Many blocks load the same bytes, and one thread walks them alone. So the hash of a load that has been seen to is put here.
INLINE volatile Word *known_copy(const Launch *launch, Word hash) { return &launch->header.known_copies[(hash >> 40) % KNOWN_COPIES]; }

// Arithmetic gives these NaNs: that of float32, and a pair of those of float16 or bfloat16.
INLINE bool is_computed_nan(uint32_t word) { return word == 0x7fffffff || word == 0x7fff7fff; }

// Whether the word may be or hold a NaN or an infinity, in any of those types.
INLINE bool may_be_nan(uint32_t word) { return (word & 0x7c00) == 0x7c00 || (word & 0x7c000000) == 0x7c000000; }

INLINE void blame_if_shown(Launch *launch) {
    PUBLISH();
    volatile Evidence *evidence = &launch->evidence;
    if (evidence->has_stored_nan && evidence->loaded_nan)
        report(launch, UNWRITTEN_IN_RESULT, evidence->load_pc, evidence->loaded_nan, pack(PART, READS));
}

INLINE void note_loaded_nan(Launch *launch, Word pc, Word address) {
    volatile Evidence *evidence = &launch->evidence;
    if (evidence->loaded_nan) return;
    evidence->load_pc = pc;
    PUBLISH();
    evidence->loaded_nan = address;
    blame_if_shown(launch);
}

// `value` is what a plain store is about to write, and null for other accesses.
INLINE void watch_store(Launch *launch, uint32_t size, uint32_t flags, const void *value) {
    if (!launch || !value || (flags & (READS | WRITES)) != WRITES) return;
    bool is_nan = size == 2 && *(const uint16_t *)value == 0x7fff;
    for (uint32_t at = 0; at < size / 4; at++) is_nan |= is_computed_nan(((const uint32_t *)value)[at]);
    volatile Evidence *evidence = &launch->evidence;
    if (is_nan && !evidence->has_stored_nan) evidence->has_stored_nan = 1, blame_if_shown(launch);
}

// The bytes of a granule from `start` up to `end`, or to the granule's own end.
typedef struct {
    uint32_t *bits, touched, written;
    // The first byte that is out of bounds, or 0.
    Word stray;
    bool is_untracked;
} Piece;

INLINE Piece look_up(const Launch *launch, Word start, Word end) {
    Word *place = find_word(launch->header.pages, start), word = place ? *(volatile Word *)place : 0, base = start / GRANULE * GRANULE;
    uint32_t from = start - base, to = end - base < GRANULE ? end - base : GRANULE, length = word >> LENGTH_SHIFT & LENGTH_MASK;
    Piece piece = {(uint32_t *)place, parts(from, to), ALL_WRITTEN, 0, false};
    if (word >> VERSION_SHIFT > launch->header.version) return piece;
    if (!(word & TRACKED)) piece.is_untracked = true;
    else if (to > length) piece.stray = base + (from > length ? from : length);
    else if (word >> VERSION_SHIFT > launch->header.written_until) piece.written = word & ALL_WRITTEN;
    return piece;
}

// Reports a piece that is not in a live object, and returns whether it was so.
INLINE bool is_outside(Launch *launch, Word pc, const Piece *piece, Word start, Word end, uint32_t flags) {
    if (!piece->is_untracked && !piece->stray) return false;
    enum Problem problem = piece->is_untracked ? UNTRACKED_ACCESS : flags & WRITES ? STRAY_WRITE : STRAY_READ;
    Word first = piece->is_untracked ? start : piece->stray;
    report(launch, problem, pc, first, pack(end - first, flags));
    return true;
}

// The version of the object that has this byte, which no other object has. It is 0 if there is none.
INLINE Word object_at(const Launch *launch, Word address) {
    Piece piece = look_up(launch, address, address + 1);
    Word version = piece.stray || piece.is_untracked ? 0 : *(Word *)piece.bits >> VERSION_SHIFT;
    return version <= launch->header.version ? version : 0;
}

// A load that lies in one object cannot fault, so other blocks need not wait for its check, and may get on with the next.
INLINE void share_if_safe(const Launch *launch, Word hash, Word first, Word last) {
    Word object = object_at(launch, first);
    if (object && object_at(launch, last) == object) *known_copy(launch, hash) = hash;
}

INLINE Word next_granule(Word address) { return address / GRANULE * GRANULE + GRANULE; }

// Adds a piece of a live object to `contents`. With `skips_computed`, a NaN that a kernel may have computed is left out.
INLINE void take_stock(Contents *contents, const Piece *piece, Word start, bool seeks_nan, bool skips_computed) {
    if (piece->touched & piece->written) contents->has_written = 1;
    Word address = start / GRANULE * GRANULE;
    for (uint32_t unwritten = piece->touched & ~piece->written; unwritten; unwritten >>= 1, address += PART) {
        if (!(unwritten & 1)) continue;
        if (!contents->unwritten) contents->unwritten = address;
        if (!seeks_nan || contents->unwritten_nan) return;
        uint32_t word = *(const volatile uint32_t *)address;
        if (may_be_nan(word) && !(skips_computed && is_computed_nan(word))) contents->unwritten_nan = address;
    }
}

// `read` is how many of the `size` bytes come from `source`. The rest are zeroes.
INLINE void check_async_copy(Launch *launch, Word pc, Word source, uint32_t target, uint32_t size, uint32_t read) {
    // The two sizes share a register across the first check.
    uint32_t sizes = size << SIZE_SHIFT | read;
    KEEP(sizes);
    if (!check_shared(launch, pc, target, size, WRITES)) return;
    if (source && (uint8_t)sizes) check_first_bytes(launch, pc, source, sizes >> SIZE_SHIFT, (uint8_t)sizes, READS);
}

// Before 13.5, the Sanitizer API does not say how much is read. The host knows from `pc` whether that may be less than all.
INLINE void check_async_copy_of_unknown_length(Launch *launch, Word pc, Word source, uint32_t target, uint32_t size) {
    if (!check_shared(launch, pc, target, size, WRITES) || !launch || !source) return;
    uint32_t access = pack(size, READS);
    KEEP(access);
    enum Problem problem = (uint32_t)source & (size - 1) ? MISALIGNED_ACCESS : judge(launch, source, access);
    if (problem == PROBLEMS) return;
    if (problem == STRAY_READ && !look_up(launch, source, source + 1).stray) problem = STRAY_UNLESS_FILLED;
    report(launch, problem, pc, source, access);
}

// Each group of eight lanes gives the rows of one matrix. The other lanes' addresses mean nothing.
INLINE void check_matrices(Launch *launch, Word pc, uint32_t offset, uint32_t flags, uint32_t matrices, uint32_t lane) {
    if (lane < 8 * matrices) check_shared(launch, pc, offset, VECTOR, flags);
}

// `flags` says what the copy does to the global memory. It chooses its own length, so it is judged like a row of vectors.
INLINE void check_bulk_copy(Launch *launch, Word pc, Word start, uint32_t offset, uint32_t size, uint32_t flags) {
    if (!launch || !size) return;
    check_shared(launch, pc, offset, size, flags & WRITES ? READS : WRITES);
    if (start % VECTOR) return report(launch, MISALIGNED_ACCESS, pc, start, pack(VECTOR, flags));
    const Rows row = {start, size, {0, 0, 0, 0}, {1, 1, 1, 1}};
    Word hash = hash_of(launch, &row), end = start + size;
    if (flags == READS && *known_copy(launch, hash) == hash) return;
    if (flags == READS) share_if_safe(launch, hash, start, end - 1);
    for (Word at = start; at < end; at = next_granule(at)) {
        Piece piece = look_up(launch, at, end);
        if (is_outside(launch, pc, &piece, at, end, flags)) break;
        if (!(piece.touched & ~piece.written)) continue;
        if (flags & WRITES) ATOMIC_OR(piece.bits, piece.touched);
        // This has a bit for the first part of each vector in which no part is written.
        uint32_t empty = piece.touched & 0x1111 & ~(piece.written | piece.written >> 1 | piece.written >> 2 | piece.written >> 3);
        Word first = at / GRANULE * GRANULE + (empty & 0x1 ? 0 : empty & 0x10 ? 1 : empty & 0x100 ? 2 : 3) * VECTOR;
        if (empty && (flags & READS)) report(launch, UNWRITTEN_READ, pc, first, pack(VECTOR, flags));
    }
    if (flags == READS) *known_copy(launch, hash) = hash;
}

// This is 0 for a map of interleaved or packed elements, and for one that is not tiled.
INLINE uint32_t element_bytes(const TensorMap *map) {
    // Each digit is the size of one type, from the right: uint8, uint16, uint32, int32, uint64, int64, float16, and so on.
    return map->format & (7 | 3 << 11) ? 0 : 0x28442884421ull >> 4 * (map->format >> 7 & 15) & 15;
}

INLINE uint32_t rank_of(const TensorMap *map) { return (map->format >> 4 & 7) + 1; }

INLINE Word stride_of(const TensorMap *map, uint32_t axis) {
    return axis ? (map->strides[axis - 1] | (Word)(map->stride_tops >> 4 * (axis - 1) & 15) << 32) << 4 : element_bytes(map);
}

// The part of the box at `corner` that lies inside the map, and the bytes of the whole box.
INLINE uint32_t clip(const TensorMap *map, const int32_t corner[1 + OUTER_AXES], Rows *rows) {
    uint32_t element = element_bytes(map), rank = rank_of(map), box_bytes = element;
    rows->start = map->start;
    for (uint32_t axis = 0; axis <= OUTER_AXES; axis++) {
        int64_t first = 0;
        uint32_t count = 1, step = axis ? (map->steps >> 3 * axis & 7) + 1 : 1;
        if (axis < rank) {
            int64_t last = (int64_t)corner[axis] + map->last_in_box[axis];
            if (last > map->last_indices[axis]) last = map->last_indices[axis];
            first = corner[axis] >= 0 ? (uint32_t)corner[axis] : step - 1 - (uint32_t)~corner[axis] % step;
            count = last < first ? 0 : (uint32_t)(last - first) / step + 1;
            box_bytes *= map->last_in_box[axis] / step + 1;
        }
        Word stride = stride_of(map, axis);
        rows->start += first * stride;
        if (axis) rows->strides[axis - 1] = stride * step, rows->counts[axis - 1] = count;
        else rows->row_bytes = count * element;
    }
    return box_bytes;
}

INLINE void check_tile_load(Launch *launch, Word pc, const TensorMap *map, uint32_t offset, const int32_t corner[1 + OUTER_AXES]) {
    if (!launch) return;
    Rows rows = {0, 0, {0, 0, 0, 0}, {0, 0, 0, 0}};
    uint32_t box_bytes = clip(map, corner, &rows), count = row_count(&rows);
    if (!box_bytes) return;
    if (offset % TILE_ALIGNMENT) report(launch, MISALIGNED_SHARED_ACCESS, pc, offset % (1 << 24) - SHARED_START, pack(TILE_ALIGNMENT, WRITES));
    else check_shared(launch, pc, offset, box_bytes, WRITES);
    Word hash = hash_of(launch, &rows);
    if (!count || !rows.row_bytes || *known_copy(launch, hash) == hash) return;
    share_if_safe(launch, hash, rows.start, row_start(&rows, count - 1) + rows.row_bytes - 1);
    Contents contents = {0, 0, 0};
    bool is_inside = true;
    for (uint32_t row = 0; row < count && is_inside; row++) {
        for (Word at = row_start(&rows, row), end = at + rows.row_bytes; at < end && is_inside; at = next_granule(at)) {
            Piece piece = look_up(launch, at, end);
            is_inside = !is_outside(launch, pc, &piece, at, end, READS);
            if (is_inside) take_stock(&contents, &piece, at, true, false);
        }
    }
    if (contents.unwritten) {
        uint32_t bytes = contents.has_written ? PART : count * rows.row_bytes;
        report(launch, contents.has_written ? UNWRITTEN_IN_TILE : UNWRITTEN_READ, pc, contents.unwritten, pack(bytes, READS));
    }
    if (contents.unwritten_nan) note_loaded_nan(launch, pc, contents.unwritten_nan);
    *known_copy(launch, hash) = hash;
}

INLINE void judge_contents(const Survey *given) {
    Launch *launch = given->launch;
    Contents all = launch->evidence.surveyed, none = {0, 0, 0};
    launch->evidence.surveyed = none;
    // The search found the lowest addresses as the greatest of their complements.
    if (all.has_written && all.unwritten_nan) note_loaded_nan(launch, given->place, ~all.unwritten_nan);
    if (!all.has_written && all.unwritten && !given->may_be_stored) {
        Word bytes = row_count(&given->rows) * given->rows.row_bytes;
        report(launch, UNWRITTEN_READ, given->place, ~all.unwritten, pack(bytes < LARGEST_SIZE ? bytes : LARGEST_SIZE, 0));
    }
}

INLINE void seek_contents(const Survey *given, Word thread, Word threads) {
    Evidence *evidence = &given->launch->evidence;
    Word granules = given->rows.row_bytes / GRANULE + 2;
    Contents own = {0, 0, 0};
    for (Word at = thread; at < row_count(&given->rows) * granules; at += threads) {
        Word row = row_start(&given->rows, at / granules), end = row + given->rows.row_bytes;
        Word start = at % granules ? (row / GRANULE + at % granules) * GRANULE : row;
        if (start >= end) continue;
        Piece piece = look_up(given->launch, start, end);
        take_stock(&own, &piece, start, evidence->has_stored_nan, given->may_be_stored);
    }
    volatile Contents *all = &evidence->surveyed;
    if (own.has_written && !all->has_written) all->has_written = 1;
    if (own.unwritten && ~own.unwritten > all->unwritten) ATOMIC_MAX(&evidence->surveyed.unwritten, ~own.unwritten);
    if (own.unwritten_nan && ~own.unwritten_nan > all->unwritten_nan) ATOMIC_MAX(&evidence->surveyed.unwritten_nan, ~own.unwritten_nan);
}

INLINE bool has_written_start(const Launch *launch, Word row) {
    Piece piece = look_up(launch, row, row + VECTOR);
    return piece.touched & piece.written;
}

// Finds the first row that is unwritten, and follows a written one on some axis.
INLINE void seek_edge(const Survey *given, Word thread, Word threads) {
    const Rows *rows = &given->rows;
    for (Word at = thread; at < row_count(rows); at += threads) {
        Word row = row_start(rows, at), *found = &given->launch->evidence.surveyed.unwritten;
        if (~row <= *(volatile Word *)found || has_written_start(given->launch, row)) continue;
        for (uint32_t axis = 0, rest = at; axis < OUTER_AXES; rest /= rows->counts[axis++])
            if (rest % rows->counts[axis] && has_written_start(given->launch, row - rows->strides[axis])) ATOMIC_MAX(found, ~row);
    }
}

// Zeroes are everywhere, so they are replaced for the length of the launch. As float16 or bfloat16, what takes their place is
// a mix of zeroes and of the least numbers above and below zero. So even a faulty kernel computes what it would have.
INLINE uint32_t stand_in(uint32_t tracer, int at) { return at < 3 ? 0x80010001 ^ 0x8000 * (at & 1) : (tracer & 3) << 15 | tracer >> 2; }

INLINE void add_tracer(Launch *launch) {
    Word address = ~launch->evidence.surveyed.unwritten, number = launch->evidence.tracers;
    launch->evidence.surveyed.unwritten = 0;
    if (!~address || number == TRACERS) return;
    uint32_t *words = (uint32_t *)address;
    Tracer *tracer = &launch->tracers[number];
    bool is_zero = !(words[0] | words[1] | words[2] | words[3]);
    // Another stream may be writing the row.
    for (int at = 0; at < 4 && is_zero; at++) ATOMIC_REPLACE(&words[at], 0, stand_in(number, at));
    for (int at = 0; at < 4; at++) tracer->words[at] = is_zero ? stand_in(number, at) : words[at];
    tracer->address = address;
    // A written row may well hold the same constant, or the same few values among zeroes.
    const uint32_t *own = tracer->words;
    if (is_zero || (own[0] && own[1] && own[2] && own[3] && own[0] != own[1] && own[0] != own[2] && own[1] != own[3])) launch->evidence.tracers++;
}

INLINE void remove_tracers(Launch *launch) {
    for (uint32_t number = 0; number < launch->evidence.tracers; number++) {
        const Tracer *tracer = &launch->tracers[number];
        for (int at = 0; at < 4 && tracer->words[0] == stand_in(number, 0) && tracer->words[3] == stand_in(number, 3); at++)
            ATOMIC_REPLACE((uint32_t *)tracer->address + at, stand_in(number, at), 0);
    }
}

// `operand` is the second one of a product, in shared memory. The host knows from `pc` which of its axes is summed over.
INLINE void check_operand(Launch *launch, Word pc, const uint32_t *operand, uint32_t bytes, uint32_t thread, uint32_t threads) {
    for (uint32_t number = 0; launch && number < (uint32_t)launch->evidence.tracers; number++) {
        const Tracer *tracer = &launch->tracers[number];
        for (const uint32_t *at = operand + 4 * thread; at < operand + bytes / 4; at += 4 * threads)
            if (at[0] == tracer->words[0] && at[1] == tracer->words[1] && at[2] == tracer->words[2] && at[3] == tracer->words[3])
                report(launch, UNWRITTEN_IN_PRODUCT, pc, tracer->address, pack(VECTOR, READS));
    }
}

// Other bytes hardly ever pass for a map: it begins with the address of a live object, and its unused axes are all zeroes.
INLINE void check_map_in_memory(Launch *launch, Word place, const TensorMap *map) {
    enum { ENDLESS = 1 << 30, PADDING = 1024 };
    uint32_t element = element_bytes(map);
    Word last = map->start + element - 1, longest_stride = 0, object = map->start % VECTOR ? 0 : object_at(launch, map->start);
    if (!object || !element || rank_of(map) > 1 + OUTER_AXES || (map->last_in_box[0] + 1) * element % VECTOR) return;
    for (uint32_t axis = 0; axis <= OUTER_AXES; axis++) {
        Word index = map->last_indices[axis], stride = stride_of(map, axis);
        if (index >= ENDLESS - 1 || (axis >= rank_of(map) && (index || stride || map->last_in_box[axis]))) return;
        last += index * stride;
        if (index && stride > longest_stride) longest_stride = stride;
    }
    if (last < map->start || object_at(launch, last) == object) return;
    Word inside = map->start, outside = last;
    while (outside - inside > 1) {
        Word middle = inside + (outside - inside) / 2;
        if (object_at(launch, middle) == object) inside = middle;
        else outside = middle;
    }
    // The exceptions are those of shim/src/checks/bounds/tensor_maps.rs.
    if (!look_up(launch, outside, outside + 1).stray || longest_stride >= outside - map->start + PADDING) return;
    launch->evidence.has_stray_map = 1;
    report(launch, STRAY_READ, place, outside, pack(last - inside < LARGEST_SIZE ? last - inside : LARGEST_SIZE, 0));
}

// A kernel makes a map in shared memory, and its lanes then copy that out word by word. The map is checked at that load,
// since an overrun may well destroy the copy. `word` is in shared memory.
INLINE void watch_for_map(Launch *launch, Word pc, const void *word, uint32_t offset, uint32_t size, uint32_t flags) {
    bool may_be_map = size == PART && (flags & (READS | WRITES)) == READS && offset % TILE_ALIGNMENT == 0;
    if (launch && may_be_map && offset % (1 << 24) + sizeof(TensorMap) <= SHARED_START + SHARED_ROOM)
        check_map_in_memory(launch, pc, (const TensorMap *)word);
}

// Unwritten memory may hold the maps of an earlier owner.
INLINE void seek_maps(const Survey *given, Word thread, Word threads) {
    for (Word at = thread; at < row_count(&given->rows) && !given->launch->evidence.has_stray_map; at += threads) {
        Word row = row_start(&given->rows, at);
        if (has_written_start(given->launch, row)) check_map_in_memory(given->launch, given->place, (const TensorMap *)row);
    }
}

// The host has found all the rows to be in bounds, and there are fewer than 2^32 of them.
INLINE void survey(const Survey *given, Word thread, Word threads) {
    if (given->step == SEEK_CONTENTS) seek_contents(given, thread, threads);
    if (given->step == SEEK_EDGE) seek_edge(given, thread, threads);
    if (given->step == SEEK_MAPS) seek_maps(given, thread, threads);
    if (thread != 0) return;
    if (given->step == JUDGE_CONTENTS) judge_contents(given);
    if (given->step == ADD_TRACER) add_tracer(given->launch);
    if (given->step == REMOVE_TRACERS) remove_tracers(given->launch);
}
