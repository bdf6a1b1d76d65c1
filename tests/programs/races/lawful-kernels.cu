// Threads share memory in many ways that are no race.
// NEEDS: --races
#include "../cuda_support.cuh"
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda/barrier>
#include <cuda_fp16.h>
#include <mma.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#pragma nv_diag_suppress static_var_with_dynamic_init

namespace groups = cooperative_groups;
#define ME (blockIdx.x * blockDim.x + threadIdx.x)
#define OPPOSITE (255 - threadIdx.x)
enum { BLOCKS = 64, INPUT = 1 << 18 };

__global__ void same_value(int *words) {
    __shared__ int five;
    five = 5;
    words[1 + ME] = five, words[0] = -7;
}

__global__ void writers_exit(int *words) {
    __shared__ int box[256];
    box[threadIdx.x] = threadIdx.x;
    if (threadIdx.x >= 128) return;
    __syncthreads();
    words[ME] = box[OPPOSITE];
}

__global__ void voting_barrier(int *words) {
    __shared__ int box[256];
    box[threadIdx.x] = threadIdx.x;
    int any = __syncthreads_or(words[INPUT + ME]);
    words[ME] = box[OPPOSITE] + any;
}

__global__ void producers_and_consumers(int *words) {
    __shared__ int box[128];
    for (int round = 0; round < 6; round++) {
        if (threadIdx.x < 128) {
            box[threadIdx.x] = round;
            asm volatile("bar.arrive 1, 256; bar.sync 2, 256;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 256;" ::: "memory");
            words[ME] += box[OPPOSITE];
            asm volatile("bar.arrive 2, 256;" ::: "memory");
        }
    }
}

__global__ void copies_complete_on_a_barrier(int *words) {
    __shared__ int box[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, 256);
    __syncthreads();
    cuda::memcpy_async(&box[threadIdx.x], &words[INPUT + ME], cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    words[ME] = box[OPPOSITE];
}

__global__ void volatile_flag(int *words) {
    if (ME == 77) *(volatile int *)words = 5;
    else words[1 + ME] = *(volatile int *)words;
}

__global__ void volatile_reduction(int *words) {
    __shared__ volatile int parts[64];
    if (threadIdx.x < 64) parts[threadIdx.x] = threadIdx.x;
    __syncthreads();
    for (int half = 32; half && threadIdx.x < 32; half /= 2) parts[threadIdx.x] += parts[threadIdx.x + half];
    if (threadIdx.x == 0) words[blockIdx.x] = parts[0];
}

__global__ void spins_on_a_shared_flag(int *words) {
    __shared__ volatile int is_ready;
    __shared__ int value;
    if (threadIdx.x == 0) is_ready = 0;
    __syncthreads();
    if (threadIdx.x == 31) value = 3, __threadfence_block(), is_ready = 1;
    while (!is_ready) {}
    __threadfence_block();
    words[ME] = value;
}

__global__ void last_block_sums(int *words) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        words[1 + blockIdx.x] = blockIdx.x;
        __threadfence();
        is_last = atomicAdd(words, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(&words[INPUT], words[1 + threadIdx.x]);
    if (is_last && threadIdx.x == 0) words[0] = 0;
}

__global__ void narrow_atomics(int *words) {
    __shared__ float sum;
    __shared__ __half halves[2];
    if (threadIdx.x == 0) sum = 0, halves[0] = halves[1] = 0;
    __syncthreads();
    atomicAdd(&sum, 1.f), atomicAdd(&halves[threadIdx.x % 2], __half(1));
    __syncthreads();
    words[ME] = sum + float(halves[0]);
}

__global__ void groups_reduce(int *words) {
    auto half_warp = groups::tiled_partition<16>(groups::this_thread_block());
    auto four_warps = groups::tiled_partition<128>(groups::this_thread_block());
    int sum = groups::reduce(half_warp, words[ME / 16], groups::plus<int>());
    if (half_warp.thread_rank() == 0) words[ME / 16] = sum + 1;
    words[INPUT + ME] = groups::reduce(four_warps, sum, groups::plus<int>());
}

__global__ void tensor_cores(int *words) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) __half tile[256];
    __shared__ alignas(32) float products[8][256];
    tile[threadIdx.x] = threadIdx.x % 3;
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> product;
    load_matrix_sync(left, tile, 16), load_matrix_sync(right, tile, 16), fill_fragment(product, 0);
    mma_sync(product, left, right, product);
    store_matrix_sync(products[threadIdx.x / 32], product, 16, mem_row_major);
    __syncthreads();
    words[ME] = products[0][OPPOSITE];
}

__global__ void __cluster_dims__(2) cluster_mirrors(int *words) {
    words[INPUT + ME] = ME;
    groups::this_cluster().sync();
    words[ME] = words[INPUT + (ME ^ 256)];
}

__global__ void grid_mirrors(int *words) {
    words[INPUT + ME] = ME;
    groups::this_grid().sync();
    words[ME] = words[INPUT + BLOCKS * 256 - 1 - ME];
}

// Each turn of the graph's loop gives the words to other blocks.
__global__ void rotate(int *words) { words[(ME + 256 * words[INPUT]) % (BLOCKS * 256)] += 1; }
__global__ void count_turns(int *words, cudaGraphConditionalHandle goes_on) { cudaGraphSetConditional(goes_on, ++words[INPUT] < 4); }

void loop_in_a_graph(int *words) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    OK(cudaStreamCreate(&stream));
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    loop.conditional.type = cudaGraphCondTypeWhile, loop.conditional.size = 1;
    OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
    OK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    rotate<<<BLOCKS, 256, 0, stream>>>(words);
    count_turns<<<1, 1, 0, stream>>>(words, loop.conditional.handle);
    OK(cudaStreamEndCapture(stream, nullptr));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
}

int main() {
    thrust::device_vector<int> memory(2 * INPUT);
    int *words = memory.data().get();
    for (auto kernel : {same_value, writers_exit, voting_barrier, producers_and_consumers, copies_complete_on_a_barrier, volatile_flag,
                        volatile_reduction, spins_on_a_shared_flag, last_block_sums, narrow_atomics, groups_reduce, tensor_cores, cluster_mirrors}) {
        thrust::fill(memory.begin(), memory.end(), 0);
        kernel<<<BLOCKS, 256>>>(words);
    }
    void *arguments[] = {&words};
    OK(cudaLaunchCooperativeKernel((void *)grid_mirrors, BLOCKS, 256, arguments));
    thrust::inclusive_scan(memory.begin(), memory.end(), memory.begin());
    thrust::sort(memory.rbegin(), memory.rend());
    thrust::fill(memory.begin(), memory.end(), 0);
    loop_in_a_graph(words);
}
