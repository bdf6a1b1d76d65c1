// The source of tests/recorded/ordering-*.cubin:
//   nvcc -cubin -lineinfo -arch=sm_90 ordering.cu -o ordering-sm_90.cubin, and the same for sm_75 without -lineinfo
//   nvcc -cubin -rdc=true -DLINKED -arch=sm_90 ordering.cu -o ordering-linked.cubin
#define KERNEL(name) extern "C" __global__ void name(int *words)
#ifdef LINKED
__device__ __noinline__ void publish() { __threadfence(); }
KERNEL(calls) { words[0] = 1, publish(); }
#else
KERNEL(plain) {
    __shared__ int box[64];
    box[threadIdx.x] = words[0] + __ldg(words + 1);
    words[2] = box[threadIdx.x ^ 1];
}
KERNEL(volatile_shared) {
    __shared__ volatile int box[64];
    box[threadIdx.x] = 1;
    words[2] = box[threadIdx.x ^ 1];
}
KERNEL(volatile_global) { ((volatile int *)words)[0] = ((volatile int *)words)[1]; }
KERNEL(fences_block) { words[0] = 1, __threadfence_block(), words[1] = 1; }
KERNEL(fences_device) { words[0] = 1, __threadfence(), words[1] = 1; }
KERNEL(fences_proxy) {
    words[0] = 1;
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}
KERNEL(waits) { __syncthreads(), words[0] = __syncthreads_or(words[1]); }
KERNEL(arrives) { asm volatile("bar.arrive %0, 64;" ::"r"(words[0])); }
#endif
