// Stands in for PyTorch's libtorch_python.so. backward.py calls it through ctypes.
#include "aten.h"
#include <vector>

using namespace torch::autograd;

extern "C" int cudaMemset(void *, int, size_t);

// Clears `bytes` bytes of a new tensor that has 64.
extern "C" EXPORTED void work(size_t bytes) {
    int64_t length = 16;
    cudaMemset(at::empty({&length, 1}, at::ScalarType::Float).data, 0, bytes);
}

static Node *keep(std::function<void()> apply) {
    static std::vector<std::shared_ptr<Node>> nodes;
    nodes.push_back(std::make_shared<Node>());
    nodes.back()->apply = apply;
    return nodes.back().get();
}

extern "C" EXPORTED Node *native_node(size_t bytes) { return keep([bytes] { work(bytes); }); }
extern "C" EXPORTED Node *python_node(void (*apply)()) { return keep(apply); }
extern "C" EXPORTED Node *failing_node(size_t bytes) { return keep([bytes] { throw std::function<void()>([bytes] { work(bytes); }); }); }

// No shared pointer owns it, so it looks like a node of another version.
extern "C" EXPORTED Node *unknown_node(size_t bytes) {
    Node *node = new Node;
    node->apply = [bytes] { work(bytes); };
    return node;
}

extern "C" EXPORTED int backward(Node *node) { return Engine().execute(node); }
