// Stands in for the part of PyTorch's libtorch_cuda.so that makes tensors.
#include "aten.h"

using c10::cuda::CUDACachingAllocator::allocator;

namespace at {
static c10::Allocator *cuda_allocator() {
    [[maybe_unused]] static int devices = c10::cuda::device_count();
    return reinterpret_cast<c10::Allocator *>(allocator);
}

Tensor empty(Numbers lengths, ScalarType type) { return detail::empty_generic(lengths, cuda_allocator(), {}, type, c10::MemoryFormat::ChannelsLast); }
Tensor empty_strided(Numbers lengths, Numbers strides, ScalarType type) { return detail::empty_strided_generic(lengths, strides, cuda_allocator(), {}, type); }
void resize(const Tensor &tensor, Numbers lengths) { native::resize_cuda_(tensor, lengths, {}); }

const Tensor &native::resize_cuda_(const Tensor &tensor, Numbers lengths, Format) {
    size_t bytes = bytes_of(lengths, tensor.type);
    if (bytes > tensor.bytes) tensor.data = allocator->allocate(bytes).data, tensor.bytes = bytes;
    return tensor;
}
}
