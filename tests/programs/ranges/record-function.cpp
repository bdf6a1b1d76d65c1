// With -DLIBRARY it stands in for the part of libtorch_cpu.so behind torch.profiler.record_function. Otherwise it uses that.
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace at {
struct RecordFunction {
    std::string name;
    ~RecordFunction();
    void end();
};
}

namespace torch::autograd::profiler {
struct PythonRecordFunction {
    virtual ~PythonRecordFunction() = default;
    long references;
    at::RecordFunction record;
};
using Handle = std::unique_ptr<PythonRecordFunction>;
Handle record_function_enter_new(const std::string &name, const std::optional<std::string> &args = std::nullopt);
void record_function_exit_new(const Handle &handle);
}

using namespace torch::autograd::profiler;

#ifdef LIBRARY
at::RecordFunction::~RecordFunction() { end(); }

void at::RecordFunction::end() {
    if (!name.empty()) std::printf("%s ", name.c_str());
    name.clear();
}

Handle torch::autograd::profiler::record_function_enter_new(const std::string &name, const std::optional<std::string> &) {
    if (name == "refused") throw name;
    Handle handle = std::make_unique<PythonRecordFunction>();
    handle->record.name = name;
    return handle;
}

void torch::autograd::profiler::record_function_exit_new(const Handle &handle) { handle->record.end(); }
#else
extern "C" int cudaSetDevice(int);

// Each call fails, so each is a finding that names its ranges.
int main() {
    Handle step = record_function_enter_new("step");
    cudaSetDevice(7);
    Handle outer = record_function_enter_new("outer"), inner = record_function_enter_new("inner");
    at::RecordFunction{"operator"};
    cudaSetDevice(7);
    record_function_exit_new(outer);
    cudaSetDevice(7);
    std::thread([&] { inner.reset(); }).join();
    try {
        record_function_enter_new("refused");
    } catch (std::string &) {
        Handle last = record_function_enter_new("last");
        cudaSetDevice(7);
    }
    record_function_exit_new(step);
    cudaSetDevice(7);
}
#endif
