// The part of the stand-in for RMM that is in librmm.so.
#include "rmm.h"

namespace rmm {
#if VERSION >= 2608
inline namespace _RMM_26_10 {
#endif
resource plain_resource() {
    auto allocate = [](size_t size) {
        void *start;
        OK(cudaMalloc(&start, size));
        return start;
    };
    return {allocate, [](void *start, size_t) { OK(cudaFree(start)); }};
}

device_buffer::device_buffer(size_t size, Handle stream, const resource &from) : stream(stream), from(from) {
    OK(cudaFree(0));
    allocate_async(size);
}

device_buffer::~device_buffer() { deallocate_async(); }

void device_buffer::allocate_async(size_t bytes) {
    size = capacity = bytes;
    data = bytes ? from.allocate(bytes) : 0;
}

#if VERSION == 9999
void device_buffer::deallocate_async(bool) {
#else
void device_buffer::deallocate_async() {
#endif
    if (capacity) from.deallocate(data, capacity);
}

namespace mr::detail {
#if VERSION >= 2606
std::pair<block, block> pool_memory_resource_impl::allocate_from_block(const block &from, size_t size) {
    return {{from.start, size, false}, {from.start + size, from.size - size, false}};
}

block pool_memory_resource_impl::free_block(void *start, size_t size) { return {(char *)start, size, false}; }

void *arena_memory_resource_impl::allocate(cuda::__4::stream_ref, size_t size, size_t) {
    return std::exchange(next, next + rounded(size));
}

void arena_memory_resource_impl::deallocate(cuda::__4::stream_ref, void *start, size_t size, size_t) {
    if ((char *)start + rounded(size) == next) next = (char *)start;
}
#endif
} // namespace mr::detail
#if VERSION >= 2608
}
#endif
} // namespace rmm
