// The instructions of Hopper's copy engine, for programs that use one barrier once.
#pragma once
#include "cuda_support.cuh"
#include <cuda.h>

__device__ inline unsigned in_shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline void expect_bytes(unsigned long long *barrier, unsigned bytes) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 ::"r"(in_shared(barrier)), "r"(bytes) : "memory");
}

__device__ inline void wait_for(unsigned long long *barrier) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra again; }"
                 ::"r"(in_shared(barrier)) : "memory");
}

__device__ inline void wait_for_stores() { asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory"); }

__device__ inline void load_in_bulk(void *target, const void *source, unsigned bytes, unsigned long long *barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(in_shared(target)), "l"(source), "r"(bytes), "r"(in_shared(barrier)) : "memory");
}

__device__ inline void store_in_bulk(void *target, const void *source, unsigned bytes) {
    asm volatile("fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 ::"l"(target), "r"(in_shared(source)), "r"(bytes) : "memory");
}

__device__ inline void load_tile(void *target, const CUtensorMap *map, int column, int row, unsigned long long *barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(in_shared(target)), "l"(map), "r"(column), "r"(row), "r"(in_shared(barrier)) : "memory");
}

__device__ inline void store_tile(const CUtensorMap *map, int column, int row, const void *source) {
    asm volatile("fence.proxy.async; cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(map), "r"(column), "r"(row), "r"(in_shared(source)) : "memory");
}

constexpr int TILE = 32;

// A map of a matrix of floats, in square tiles.
inline CUtensorMap map_of(float *matrix, cuuint64_t rows, cuuint64_t columns) {
    CUtensorMap map;
    const cuuint64_t sizes[] = {columns, rows}, strides[] = {columns * sizeof *matrix};
    const cuuint32_t box[] = {TILE, TILE}, steps[] = {1, 1};
    OK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                              CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    return map;
}
