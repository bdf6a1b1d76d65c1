// Uses RMM's own library, for scripts/test-allocators. The argument names the resource, and a second one adds a mistake.
// The resources `arena`, `async` and `managed` need a real GPU.
#include <cstdio>
#include <cstring>
#include <memory>
#include <rmm/cuda_stream_view.hpp>
#include <rmm/device_buffer.hpp>
#include <rmm/error.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_async_memory_resource.hpp>
#include <rmm/mr/managed_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <rmm/version_config.hpp>
#include <vector>

constexpr size_t MIB = 1 << 20;

// The runtime inside librmm.so does not start on the simulated driver, so the pools get their memory through this program's.
static void *from_cuda(size_t size) {
    void *start = nullptr;
    cudaMalloc(&start, size);
    return start;
}

#ifdef SIMULATED
// So the pool's one event is never made. These keep it from being used.
cudaError_t cudaStreamGetId(cudaStream_t, unsigned long long *id) { return *id = 0, cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }

// The simulated runtime lacks these too, but only errors and the resources for a real GPU lead to them.
#define NEVER_CALLED(name) asm(".globl " #name "\n" #name ": ud2");
NEVER_CALLED(cudaDeviceGetAttribute) NEVER_CALLED(cudaDriverGetVersion) NEVER_CALLED(cudaGetErrorName)
NEVER_CALLED(cudaGetErrorString) NEVER_CALLED(cudaMallocFromPoolAsync) NEVER_CALLED(cudaMemPoolCreate)
NEVER_CALLED(cudaMemPoolDestroy) NEVER_CALLED(cudaMemPoolSetAttribute)
#endif

// From RMM 26.6 on, a resource is any class with the right methods, and is passed by value.
#if RMM_VERSION_MAJOR * 100 + RMM_VERSION_MINOR >= 2606
#define PASS(resource) (resource)
struct Upstream {
    void *allocate(cuda::stream_ref, size_t size, size_t) { return allocate_sync(size, 0); }
    void deallocate(cuda::stream_ref, void *start, size_t, size_t) noexcept { cudaFree(start); }
    void *allocate_sync(size_t size, size_t) { return from_cuda(size); }
    void deallocate_sync(void *start, size_t, size_t) noexcept { cudaFree(start); }
    bool operator==(const Upstream &) const = default;
    friend void get_property(const Upstream &, cuda::mr::device_accessible) {}
};
#else
#define PASS(resource) (&(resource))
struct Upstream : rmm::mr::device_memory_resource {
    void *do_allocate(size_t size, rmm::cuda_stream_view) override { return from_cuda(size); }
    void do_deallocate(void *start, size_t, rmm::cuda_stream_view) noexcept override { cudaFree(start); }
};
#endif

template <class Resource> int use(Resource &&resource, const char *mistake) {
    cudaStream_t handle;
    cudaStreamCreate(&handle);
    rmm::cuda_stream_view stream(handle);
    auto first = std::make_unique<rmm::device_buffer>(4004, stream, PASS(resource));
    void *address = first->data();
    cudaMemsetAsync(address, 0, 4004, handle);
    first.reset();
    if (!strcmp(mistake, "use-after-free")) cudaMemsetAsync(address, 0, 4, handle);

    // A pool gives the same bytes to this request, which has no buffer around it.
    void *temporary = resource.allocate(stream, 1000, 256);
    cudaMemsetAsync(temporary, 0, 1000, handle);
    resource.deallocate(stream, temporary, 1000, 256);

    std::vector<rmm::device_buffer> kept;
    try {
        while (!strcmp(mistake, "out-of-memory")) kept.push_back(rmm::device_buffer(MIB, stream, PASS(resource)));
    } catch (const rmm::out_of_memory &) {
        return 1;
    }
    cudaStreamSynchronize(handle);
    return 0;
}

int main(int count, char **arguments) {
    const char *kind = arguments[1], *mistake = count > 2 ? arguments[2] : "";
    Upstream plain;
    if (!strcmp(kind, "plain")) return use(plain, mistake);
    if (!strcmp(kind, "async")) return use(rmm::mr::cuda_async_memory_resource(), mistake);
    if (!strcmp(kind, "managed")) return use(rmm::mr::managed_memory_resource(), mistake);
    if (!strcmp(kind, "arena")) return use(rmm::mr::arena_memory_resource(PASS(plain), 8 * MIB), mistake);
    return use(rmm::mr::pool_memory_resource(PASS(plain), 2 * MIB, 8 * MIB), mistake);
}
