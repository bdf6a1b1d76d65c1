// Runs TensorFlow's own GPUBFCAllocator over the simulated driver's memory, for scripts/test-allocators.
// It prints the bytes that the allocator has in use at its end. An argument adds a mistake.
#include "tensorflow/core/common_runtime/gpu/gpu_bfc_allocator.h"
#include <cstdio>
#include <cstring>

extern "C" int cudaMalloc(void *, size_t), cudaFree(void *), cudaMemset(void *, int, size_t);

struct Segments : tsl::SubAllocator {
    Segments() : SubAllocator({}, {}) {}
    void *Alloc(size_t, size_t size, size_t *received) override {
        void *start = nullptr;
        cudaMalloc(&start, *received = size);
        return start;
    }
    void Free(void *start, size_t) override { cudaFree(start); }
    bool SupportsCoalescing() const override { return false; }
    tsl::AllocatorMemoryType GetMemoryType() const override { return tsl::AllocatorMemoryType::kDevice; }
};

int main(int count, char **arguments) {
    const char *mistake = count > 1 ? arguments[1] : "";
    cudaFree(nullptr);
    tensorflow::GPUBFCAllocator::Options options;
    options.allow_retry_on_failure = false;
    // Like TensorFlow, this program calls only through the vtable.
    tsl::Allocator *volatile pool = new tensorflow::GPUBFCAllocator(std::make_unique<Segments>(), 8 << 20, "GPU_0_bfc", options);
    void *dropped = pool->AllocateRaw(64, 4004);
    for (size_t size : {1, 1000, 70000}) cudaMemset(pool->AllocateRaw(64, size), 0, size);
    pool->DeallocateRaw(dropped);
    // It gets the whole of the dropped block, which is not worth splitting.
    void *last = pool->AllocateRaw(64, 3000);
    printf("bytes_in_use=%lld\n", (long long)pool->GetStats()->bytes_in_use);
    if (!strcmp(mistake, "use-after-free")) pool->DeallocateRaw(last), cudaMemset(last, 0, 4);
    while (!strcmp(mistake, "out-of-memory"))
        if (!pool->AllocateRaw(64, 1 << 20)) return 1;
}
