// The parameters of the simulated kernels whose names begin with `copy_`. Each shows one copy to the tool, and moves nothing.
#pragma once

enum CopyKind { ASYNC_COPY, MATRICES, BULK_LOAD, BULK_STORE, TILE_LOAD, TILE_STORE, MAP_MADE };

typedef struct {
    unsigned long long map[16], global;
    enum CopyKind kind;
    // Where the instruction is in the kernel's code, and where the copy is in the block's shared memory.
    unsigned code_offset, shared;
    // For MATRICES, `size` is their number. `zeroes` is how much of an ASYNC_COPY is not read.
    unsigned size, zeroes;
    int corner[5];
    // If not 0, the address of a row that then goes into a matrix product, and that of a word where a NaN is then stored.
    unsigned long long multiplied_row, nan_result;
} Copy;
