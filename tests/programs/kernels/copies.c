// Kernels that copy to and from shared memory, rightly or not. The argument names one way.
#include "../../sim/copy.h"
#include "../kernels.h"
#include "../ways.h"
#include <stdbool.h>

enum { SHARED_BYTES = 2048, ROW = 64, FLOAT16 = 6, IN_PRODUCT = 0x170, IN_COPY = 0x70 };

// It has 12 rows of 32 elements. Tiles are 8 rows high.
static char *matrix, *result;
static Handle stream;

static void launch(const char *name, Copy copy) {
    char *text = malloc(100);
    Handle module, kernel;
    sprintf(text, ".entry %s(.param .u64 copy[%zu])", name, sizeof copy / 8);
    OK(cuModuleLoadData(&module, text));
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, SHARED_BYTES, stream, (void *[]){&copy}, 0));
    if (!stream) OK(cuCtxSynchronize());
}

static void write_rows(int rows) { OK(cudaMemset(matrix, 1, rows * ROW)); }

static Copy tile(enum CopyKind kind, Address rows, int first_row) {
    Copy copy = {.kind = kind, .corner = {0, first_row}, .code_offset = IN_PRODUCT};
    OK(cuTensorMapEncodeTiled(copy.map, FLOAT16, 2, matrix, (Address[]){ROW / 2, rows}, (Address[]){ROW}, (unsigned[]){ROW / 2, 8},
                              (unsigned[]){1, 1}, 0, 0, 0, 0));
    return copy;
}

static Copy bulk(enum CopyKind kind, int at, int size) { return (Copy){.kind = kind, .global = (Address)matrix + at, .size = size}; }

static void read_at(int at) { OK(LAUNCH(add, 0, (unsigned *)result, (unsigned *)(matrix + at))); }

static Copy last_vector_of_result(unsigned zeroes) {
    return (Copy){.kind = ASYNC_COPY, .global = (Address)result + 16, .size = 16, .zeroes = zeroes, .code_offset = IN_COPY};
}

static void async_ends_outside(void) { launch("copy_async", last_vector_of_result(0)); }
static void async_is_filled(void) { launch("copy_async_filled", last_vector_of_result(8)); }
static void async_is_filled_too_little(void) { launch("copy_async_filled", last_vector_of_result(4)); }
static void async_leaves_shared(void) { launch("copy_async", (Copy){.kind = ASYNC_COPY, .shared = SHARED_BYTES, .size = 16}); }
static void two_matrices_fit(void) { launch("copy_async", (Copy){.kind = MATRICES, .shared = SHARED_BYTES - 256, .size = 2}); }
static void four_matrices_do_not(void) { launch("copy_async", (Copy){.kind = MATRICES, .shared = SHARED_BYTES - 256, .size = 4}); }
static void bulk_stores_too_much(void) { launch("copy_bulk", bulk(BULK_STORE, 512, 512)); }
static void bulk_is_misaligned(void) { launch("copy_bulk", bulk(BULK_STORE, 8, 32)); }
static void bulk_loads_unwritten(void) { write_rows(3), launch("copy_bulk", bulk(BULK_LOAD, 16, 512)); }
static void bulk_store_is_written(void) { launch("copy_bulk", bulk(BULK_STORE, 16, 96)), read_at(108), read_at(112); }
static void tiles_are_clipped(void) { write_rows(12), launch("copy_tile", tile(TILE_LOAD, 12, 8)), launch("copy_tile", tile(TILE_LOAD, 12, -7)); }
static void tile_loads_too_much(void) { write_rows(12), launch("copy_tile_to_cluster", tile(TILE_LOAD, 16, 8)); }
static void tile_stores_too_much(void) { launch("copy_tile_out", tile(TILE_STORE, 16, 8)); }
static void tile_store_is_written(void) { launch("copy_tile_out", tile(TILE_STORE, 12, 0)), read_at(0); }
static void tile_is_unwritten(void) { launch("copy_tile", tile(TILE_LOAD, 12, 0)); }
static void columns_are_counted(void) { launch("copy_columns", (Copy){.kind = TILE_STORE}); }

static void tile_is_freed(void) {
    Copy copy = tile(TILE_LOAD, 12, 0);
    OK(cudaFree(matrix));
    launch("copy_tile", copy);
}

// The kernel finds its map in memory, where no launch shows it.
static void hidden_tile_store_is_written(void) { tile(TILE_STORE, 12, 0), launch("copy_tile_out", (Copy){.kind = TILE_STORE}), read_at(0); }

static void upload_map(Address rows) {
    Copy copy = tile(TILE_STORE, rows, 0);
    char *maps;
    OK(cudaMalloc(&maps, 256));
    OK(cudaMemcpy(maps + 128, copy.map, sizeof copy.map, HOST_TO_DEVICE));
    launch("copy_tile_out", (Copy){.kind = TILE_STORE, .global = (Address)maps});
}

static void map_in_memory_fits(void) { upload_map(12); }
static void map_in_memory_is_too_large(void) { upload_map(40); }

// The driver has not made the map that the kernel has in shared memory, so its shape is not one that cutrace knows.
static void made_map_is_too_large(void) {
    Copy copy = tile(MAP_MADE, 12, 0);
    ((unsigned *)copy.map)[9] += 2;
    launch("copy_tile_out", copy);
}

static void map_in_graph_is_too_large(void) {
    Handle graph;
    OK(cuStreamBeginCapture_v2(stream = new_stream(0), CAPTURE_RELAXED));
    launch("copy_tile_out", tile(TILE_STORE, 13, 0));
    OK(cuStreamEndCapture(stream, &graph));
}

// The simulated device's memory is the host's, so the old bytes can be put there unseen.
static void load_tail(const char *kernel, int old_byte, bool stores_nan) {
    memset(matrix, old_byte, 12 * ROW);
    write_rows(5);
    Copy copy = tile(TILE_LOAD, 12, 0);
    copy.multiplied_row = (Address)matrix + 5 * ROW, copy.nan_result = stores_nan ? (Address)result : 0;
    launch(kernel, copy);
    for (int at = 5 * ROW; at < 12 * ROW; at++) CHECK(matrix[at] == (char)old_byte);
}

static void tail_of_nans_is_masked(void) { load_tail("copy_tile", 0xff, false); }
static void tail_of_zeroes_is_innocent(void) { load_tail("copy_tile", 0, true); }
static void tail_of_nans_is_stored(void) { load_tail("copy_tile", 0xff, true); }
static void tail_is_summed(void) { load_tail("copy_and_sum_rows", 0, false); }
static void tail_gives_its_own_results(void) { load_tail("copy_and_sum_columns", 0, false); }

int main(int count, char **arguments) {
    static const Way WAYS[] = {
        WAY(async_ends_outside), WAY(async_is_filled), WAY(async_is_filled_too_little), WAY(async_leaves_shared), WAY(two_matrices_fit),
        WAY(four_matrices_do_not), WAY(bulk_stores_too_much), WAY(bulk_is_misaligned), WAY(bulk_loads_unwritten),
        WAY(bulk_store_is_written), WAY(tiles_are_clipped), WAY(tile_loads_too_much), WAY(tile_stores_too_much),
        WAY(tile_store_is_written), WAY(hidden_tile_store_is_written), WAY(tile_is_unwritten), WAY(tile_is_freed),
        WAY(columns_are_counted), WAY(tail_of_nans_is_masked), WAY(tail_of_zeroes_is_innocent), WAY(tail_of_nans_is_stored),
        WAY(tail_is_summed), WAY(tail_gives_its_own_results), WAY(map_in_memory_fits), WAY(map_in_memory_is_too_large),
        WAY(made_map_is_too_large), WAY(map_in_graph_is_too_large), {0},
    };
    if (count == 1) {
        for (const Way *way = WAYS; way->name; way++) puts(way->name);
        return 0;
    }
    OK(cudaMalloc(&matrix, 12 * ROW));
    OK(cudaMalloc(&result, 24));
    OK(cudaMemset(result, 0, 24));
    run_way(WAYS, count, arguments);
    return cudaDeviceSynchronize();
}
