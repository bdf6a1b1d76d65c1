// Makes tensors in each of the ways that the stand-in for PyTorch has, and clears too much of some.
#include "aten.h"
#include <cassert>
#include <vector>

using namespace at;
using c10::cuda::CUDACachingAllocator::allocator;

extern "C" int cudaMemset(void *, int, size_t);

static Numbers of(const std::vector<int64_t> &numbers) { return {numbers.data(), numbers.size()}; }

int main() {
    empty(of({}), ScalarType::Float);
    empty_strided(of({2, 3}), of({4, 1}), ScalarType::BFloat16);
    empty(of({1, 1, 1, 1, 1, 1, 3}), ScalarType::Byte);
    empty(of({5}), ScalarType::QInt8);
    Tensor output = empty(of({0}), ScalarType::Half);
    resize(output, of({64, 1024}));
    resize(output, of({8}));
    try {
        empty(of({1 << 20}), ScalarType::Float);
        assert(false);
    } catch (c10::OutOfMemoryError &) {
    }
    allocator->allocate(16);
    workspace_bytes = 32;
    empty(of({6}), ScalarType::Float);
    workspace_bytes = 0;
    for (int64_t rows : {2, 3}) {
        Tensor indices = empty(of({rows, 4}), ScalarType::Long);
        cudaMemset(indices.data, 0, indices.bytes + 8);
    }
}
