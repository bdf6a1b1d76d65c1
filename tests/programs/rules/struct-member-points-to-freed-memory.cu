// A struct passed by value still points at a replaced buffer, whose address is harmless as an integer.
// RULE: use-after-free
#include "../cuda_support.cuh"

struct View {
    int count;
    unsigned long long tag;
    float *values;
};

__global__ void fill(View view) {
    if (threadIdx.x < view.count) view.values[threadIdx.x] = view.tag & 0xff;
}

int main() {
    float *first, *second;
    OK(cudaMalloc(&first, 400));
    OK(cudaMalloc(&second, 400));
    View view = {100, (unsigned long long)first, first};
    OK(cudaFree(first));
#ifdef FIXED
    view.values = second;
#endif
    fill<<<1, 128>>>(view); // BUG
    OK(cudaDeviceSynchronize());
    OK(cudaFree(second));
}
