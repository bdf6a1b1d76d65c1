// A kernel for each kind of copy. tests/recorded/copiers.cubin is the result of
// `nvcc -cubin -gencode=arch=compute_90a,code=sm_90a copiers.cu`, and the simulator passes it off as the code of its own kernels.
#define KERNEL(name) extern "C" __global__ void name(const void *global, unsigned shared, unsigned short mask, unsigned long long operand, float *sums)
#define COPY(text) asm volatile(text ::"r"(shared), "l"(global), "h"(mask))
#define LOAD "cp.async.bulk.tensor.3d.shared::cluster.global"
#define LOAD_TILE COPY(LOAD ".mbarrier::complete_tx::bytes [%0], [%1, {0, 0, 0}], [%0];")
#define MULTIPLY(transposed)                                                                                                \
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, " transposed ";" \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "l"(operand))

KERNEL(copy_async) { COPY("cp.async.cg.shared.global [%0], [%1], 16;"); }
KERNEL(copy_async_filled) { COPY("cp.async.cg.shared.global [%0], [%1], 16, %0;"); }
KERNEL(copy_bulk) { COPY("cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], 16;"); }
KERNEL(copy_tile) { LOAD_TILE; }
KERNEL(copy_tile_to_cluster) { COPY(LOAD ".mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {0, 0, 0}], [%0], %2;"); }
KERNEL(copy_columns) { COPY(LOAD ".im2col.mbarrier::complete_tx::bytes [%0], [%1, {0, 0, 0}], [%0], {%2};"); }
KERNEL(copy_tile_out) { COPY("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%1, {0}], [%0];"); }
KERNEL(copy_and_sum_rows) { LOAD_TILE; MULTIPLY("1"); }
KERNEL(copy_and_sum_columns) { LOAD_TILE; MULTIPLY("0"); }
