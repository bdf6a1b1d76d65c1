// The names and signatures through which PyTorch's libtorch_cpu.so and libtorch_cuda.so make tensors and run autograd.
// -DOTHER_ATEN changes two signatures and leaves a function out.
#pragma once
#include "c10.h"
#include <memory>
#include <optional>

namespace c10 {
template <typename T> struct ArrayRef { const T *data; size_t length; };
struct Allocator;
struct DispatchKeySet { uint64_t keys; };
enum class ScalarType : int8_t { Byte = 0, Long = 4, Half = 5, Float = 6, QInt8 = 12, BFloat16 = 15 };
enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast };
}

namespace at {
using Numbers = c10::ArrayRef<int64_t>;
using c10::ScalarType;
using Format = std::optional<c10::MemoryFormat>;
#ifdef OTHER_ATEN
using Keys = uint64_t;
#else
using Keys = c10::DispatchKeySet;
#endif

// Its destructor makes it be returned through memory.
struct Tensor { mutable void *data; mutable size_t bytes; ScalarType type; ~Tensor() {} };

EXPORTED size_t bytes_of(Numbers lengths, ScalarType type);
EXPORTED Tensor empty(Numbers lengths, ScalarType type);
EXPORTED Tensor empty_strided(Numbers lengths, Numbers strides, ScalarType type);
EXPORTED void resize(const Tensor &tensor, Numbers lengths);
// While it is not 0, `empty` allocates a workspace of this size after its tensor.
EXPORTED extern size_t workspace_bytes;

namespace detail {
EXPORTED Tensor empty_generic(Numbers lengths, c10::Allocator *, Keys, ScalarType type, Format);
EXPORTED Tensor empty_strided_generic(Numbers lengths, Numbers strides, c10::Allocator *, Keys, ScalarType type);
}
namespace native { EXPORTED const Tensor &resize_cuda_(const Tensor &tensor, Numbers lengths, Format); }
namespace sequence_number { EXPORTED uint64_t get_and_increment(); }
struct RecordFunction { EXPORTED static uint64_t currentThreadId(); };
}

namespace torch::autograd {
struct GraphTask;
struct InputBuffer {};
struct ReadyQueue;

struct Node : std::enable_shared_from_this<Node> {
    virtual ~Node() = default;
    uint64_t sequence_nr = at::sequence_number::get_and_increment(), topological_nr = 0;
    bool has_parent = false;
    uint64_t thread_id = at::RecordFunction::currentThreadId();
    std::function<void()> apply;
};

struct Engine {
    // Runs the node on another thread, and returns whether it threw.
    EXPORTED bool execute(Node *node);
    EXPORTED void evaluate_function(std::shared_ptr<GraphTask> &, Node *node, InputBuffer &, const std::shared_ptr<ReadyQueue> &);
};
}
