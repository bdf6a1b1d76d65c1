// The part of the simulated Sanitizer API that shows asynchronous, bulk and tensor-map copies to the patches.
//
// With OLDER defined, it is release 13.0: it shows no tiles, and does not say how much of a `cp.async` is read.
#pragma once
#include "../../shim/device/copies.h"
#include "copy.h"

enum { SHARED_LOAD = 4, COPY_ASYNC = 14, MATRIX_ACCESS = 19, PRODUCT = 23, BULK_TO_SHARED = 30, BULK_TO_GLOBAL = 35, TMA_LOAD = 43 };

// cutrace tells releases apart by the names of their classes.
#ifdef OLDER
const char sim_classes[] = "BulkCopySharedToGlobalGenerator";
enum { IS_OLDER = true };
#else
const char sim_classes[] = "BulkCopySharedToGlobalGenerator TmaLoadGenerator FenceAsyncSharedGenerator";
enum { IS_OLDER = false };
#endif

// `patched` has a bit for each kind of instruction that has a patch.
static void show_copy(Launch *launch, Word code, Word patched, const Copy *copy) {
    Word pc = code + copy->code_offset;
    uint32_t shared = SHARED_START + copy->shared, nan = 0x7fffffff;
    bool is_store = copy->kind == BULK_STORE;
    switch (copy->kind) {
    case ASYNC_COPY:
        if (patched >> COPY_ASYNC & 1 && IS_OLDER) check_async_copy_of_unknown_length(launch, pc, copy->global, shared, copy->size);
        if (patched >> COPY_ASYNC & 1 && !IS_OLDER) check_async_copy(launch, pc, copy->global, shared, copy->size, copy->size - copy->zeroes);
        break;
    case MATRICES:
        for (uint32_t lane = 0; lane < 32 && patched >> MATRIX_ACCESS & 1; lane++)
            check_matrices(launch, pc, shared + VECTOR * lane, READS, copy->size, lane);
        break;
    case BULK_LOAD:
    case BULK_STORE:
        if (patched >> (is_store ? BULK_TO_GLOBAL : BULK_TO_SHARED) & 1)
            check_bulk_copy(launch, pc, copy->global, shared, copy->size, is_store ? WRITES : READS);
        break;
    case TILE_LOAD:
        if (patched >> TMA_LOAD & 1 && !IS_OLDER) check_tile_load(launch, pc, (const TensorMap *)copy->map, shared, copy->corner);
        break;
    case MAP_MADE:
        if (patched >> SHARED_LOAD & 1) watch_for_map(launch, pc, copy->map, shared, PART, READS);
        break;
    case TILE_STORE:
        break;
    }
    if (copy->multiplied_row && patched >> PRODUCT & 1) check_operand(launch, pc, (const uint32_t *)copy->multiplied_row, 2 * VECTOR, 0, 1);
    if (copy->nan_result) watch_store(launch, sizeof nan, WRITES, &nan);
}

static bool run_survey(const void *parameters, int device) {
    (void)device;
    for (int thread = 0; thread < 3; thread++) survey(parameters, thread, 3);
    return true;
}
