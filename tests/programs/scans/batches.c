// Work on tensors of the stand-in for PyTorch, whose scans may share a kernel. The argument names one kind.
#include "../ways.h"
#include "floats.h"

typedef struct { const long *lengths; size_t rank; } Shape;
typedef struct { Address data; size_t bytes; char type; } Tensor;
typedef struct { long device; Handle handle; } Stream;
enum { BYTE = 0, LONG = 4, FLOAT = 6 };
Tensor empty(Shape, char type) __asm__("_ZN2at5emptyEN3c108ArrayRefIlEENS0_10ScalarTypeE");
void set_stream(Stream) __asm__("_ZN3c104cuda20setCurrentCUDAStreamENS0_10CUDAStreamE");

static Address tensor(char type) { return empty((Shape){(long[]){4}, 1}, type).data; }
static void set(Address bytes, int value, Handle stream) { OK(cuMemsetD8Async(bytes, value, 4, stream)); }

// It has the name and the parameters of one of PyTorch's elementwise kernels, and does nothing.
static void elementwise(const char *functor, Address result, Address input) {
    Handle module, kernel;
    char *name, *code;
    CHECK(asprintf(&name, "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_%sESt5arrayIPcLm2EEEEviT0_T1_", functor));
    CHECK(asprintf(&code, ".entry %s(.param .u32 count, .param .u32 functor, .param .u64 tensors[2])", name));
    OK(cuModuleLoadData(&module, code));
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&(int){4}, &(int){0}, (Address[]){result, input}}, 0));
}

static void overwrites(void) {
    Address first = tensor(BYTE), second = tensor(BYTE);
    set(first, 1, 0);
    set(second, 2, 0);
    set(first, 3, 0);
    for (int value = 4; value < 14; value++) set(tensor(BYTE), value, 0);
}

static void range(void) {
    Address bytes = tensor(BYTE);
    OK(cuProfilerStart());
    set(bytes, 1, 0);
    OK(cuProfilerStop());
    set(bytes, 2, 0);
}

static void kernels(void) {
    Handle blas;
    Address x = tensor(FLOAT), y = tensor(FLOAT), z = tensor(FLOAT);
    OK(cublasCreate_v2(&blas));
    OK(cuMemsetD32_v2(y, 0x40000000, 4));
    OK(cuCtxSynchronize());
    // These three share a kernel.
    OK(cuMemsetD32_v2(x, 0x3f800000, 4));
    OK(cublasSaxpy_v2(blas, 4, &(float){10}, (float *)x, 1, (float *)y, 1));
    elementwise("3Neg", z, y);
    // Each of these begins another: by writing a tensor of the last, by asserting, and by being unknown.
    elementwise("3Neg", z, x);
    elementwise("20binary_cross_entropy", y, x);
    OK(SCALE(0, x, z, 2, 4));
}

static void streams(void) {
    Handle blocking, side, event;
    OK(cuStreamCreate(&blocking, 0));
    OK(cuStreamCreate(&side, NON_BLOCKING));
    OK(cuEventCreate(&event, 0));
    Address shared = tensor(BYTE), own = tensor(BYTE);
    set(shared, 1, 0);
    set(shared, 2, blocking);
    set(shared, 3, 0);
    // A stream that is not tied to the default one leaves its scans waiting, until an event joins the two.
    OK(cuEventRecord(event, side));
    set(own, 4, 0);
    OK(cuEventRecord(event, 0));
    OK(cuStreamWaitEvent(side, event, 0));
    set(shared, 5, side);
    OK(cuStreamSynchronize(side));
    set_stream((Stream){0, blocking});
    Address other = tensor(BYTE);
    set(other, 6, blocking);
    set(other, 7, 0);
}

static void fault(void) {
    Address table = tensor(FLOAT), indices = tensor(LONG), result = tensor(FLOAT);
    OK(cuMemsetD32_v2(table, 0, 4));
    OK(cuMemsetD32_v2(indices, -1, 8));
    OK(LOOK_UP(0, result, table, indices, 4, 4));
    CHECK(cuCtxSynchronize());
    exit(0);
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {WAY(overwrites), WAY(kernels), WAY(streams), WAY(fault), WAY(range), {0}};
    enter_primary_context();
    run_way(WAYS, count, arguments);
    return cuCtxSynchronize();
}
