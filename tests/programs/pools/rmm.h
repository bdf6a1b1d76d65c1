// Stands in for RMM, with the same mangled names and the same layout of `device_buffer`. VERSION is 2610 or 2604, or 9999
// for one that cutrace cannot know.
#pragma once
#include <functional>
#include <utility>
extern "C" {
#include "../support.h"
}

namespace cuda::__4 {
struct stream_ref {
    Handle handle;
};
} // namespace cuda::__4

namespace rmm {
#if VERSION >= 2608
inline namespace _RMM_26_10 {
#endif
struct out_of_memory {};

struct resource {
    std::function<void *(size_t)> allocate;
    std::function<void(void *, size_t)> deallocate;
};

// It calls cudaMalloc for each request.
resource plain_resource();

class device_buffer {
  public:
    device_buffer(size_t size, Handle stream, const resource &from);
    ~device_buffer();
    void *data = 0;

  private:
    size_t size = 0;
#if VERSION >= 2606
    size_t alignment = 256;
#endif
    size_t capacity = 0;
    Handle stream;
    const resource &from;
    void allocate_async(size_t bytes);
#if VERSION == 9999
    void deallocate_async(bool = false);
#else
    void deallocate_async();
#endif
};

namespace mr::detail {
struct block {
    char *start;
    size_t size;
    bool is_head;
};

// Each has 1 MiB, and takes back only the block that it gave out last.
struct pool_memory_resource_impl {
    block rest = {(char *)plain_resource().allocate(MIB), MIB, true};
#if VERSION >= 2606
    std::pair<block, block> allocate_from_block(const block &from, size_t size);
    block free_block(void *start, size_t size);
#else
    static std::pair<block, block> allocate_from_block(block from, size_t size) {
        return {{from.start, size, false}, {from.start + size, from.size - size, false}};
    }
    static block free_block(void *start, size_t size) { return {(char *)start, size, false}; }
#endif
};

struct arena_memory_resource_impl {
    char *next = (char *)plain_resource().allocate(MIB);
    void *allocate(cuda::__4::stream_ref stream, size_t size, size_t alignment);
    void deallocate(cuda::__4::stream_ref stream, void *start, size_t size, size_t alignment);
};
} // namespace mr::detail

inline size_t rounded(size_t size) { return (size + 255) / 256 * 256; }

// As in RMM, this part of a pool is compiled into the module that creates it.
inline resource pool_resource() {
    auto pool = new mr::detail::pool_memory_resource_impl;
    auto allocate = [=](size_t size) {
        if (size > pool->rest.size) throw out_of_memory();
        auto [taken, rest] = pool->allocate_from_block(pool->rest, rounded(size));
        pool->rest = rest;
        return (void *)taken.start;
    };
    auto deallocate = [=](void *start, size_t size) {
        auto freed = pool->free_block(start, rounded(size));
        if (freed.start + freed.size == pool->rest.start) pool->rest = {freed.start, freed.size + pool->rest.size, false};
    };
    return {allocate, deallocate};
}
#if VERSION >= 2608
}
#endif
} // namespace rmm
