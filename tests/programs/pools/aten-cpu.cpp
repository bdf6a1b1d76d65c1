// Stands in for PyTorch's libtorch_cpu.so.
#include "aten.h"
#include <atomic>
#include <cassert>
#include <thread>

using c10::cuda::CUDACachingAllocator::CUDAAllocator;

namespace at {
size_t workspace_bytes;

size_t bytes_of(Numbers lengths, ScalarType type) {
    size_t bytes = type == ScalarType::Long ? 8 : type == ScalarType::Float ? 4 : type == ScalarType::Half || type == ScalarType::BFloat16 ? 2 : 1;
    for (size_t at = 0; at < lengths.length; at++) bytes *= lengths.data[at];
    return bytes;
}

static void *allocate(c10::Allocator *allocator, size_t bytes) { return reinterpret_cast<CUDAAllocator *>(allocator)->allocate(bytes).data; }

Tensor detail::empty_generic(Numbers lengths, c10::Allocator *allocator, Keys, ScalarType type, Format format) {
    assert(format == c10::MemoryFormat::ChannelsLast);
    size_t bytes = bytes_of(lengths, type);
    void *data = allocate(allocator, bytes);
    allocate(allocator, workspace_bytes);
    return {data, bytes, type};
}

Tensor detail::empty_strided_generic(Numbers lengths, Numbers strides, c10::Allocator *allocator, Keys, ScalarType type) {
    int64_t elements = 1;
    for (size_t at = 0; at < lengths.length; at++) elements += (lengths.data[at] - 1) * strides.data[at];
    size_t bytes = bytes_of({&elements, 1}, type);
    return {allocate(allocator, bytes), bytes, type};
}

uint64_t sequence_number::get_and_increment() {
    static thread_local uint64_t next;
    return next++;
}

uint64_t RecordFunction::currentThreadId() {
    static std::atomic<uint64_t> threads;
    static thread_local uint64_t id = ++threads;
    return id;
}
}

#ifndef OTHER_ATEN
extern "C" EXPORTED int32_t aoti_torch_get_dtype(at::Tensor *tensor, int32_t *type) {
    *type = static_cast<int32_t>(tensor->type);
    return 0;
}
#endif

namespace torch::autograd {
void Engine::evaluate_function(std::shared_ptr<GraphTask> &, Node *node, InputBuffer &, const std::shared_ptr<ReadyQueue> &) { node->apply(); }

bool Engine::execute(Node *node) {
    bool has_thrown = false;
    std::thread([&] {
        std::shared_ptr<GraphTask> task;
        InputBuffer inputs;
        try {
            evaluate_function(task, node, inputs, nullptr);
        } catch (std::function<void()> &clean_up) {
            clean_up();
            has_thrown = true;
        }
    }).join();
    return has_thrown;
}
}
