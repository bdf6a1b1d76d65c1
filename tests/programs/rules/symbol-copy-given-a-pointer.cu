// A symbol copy gets the variable's device address in place of the variable.
// RULE: device-symbol-misuse
#include "../cuda_support.cuh"

__constant__ float weights[16];

int main() {
    float host[16] = {};
    void *address;
    OK(cudaGetSymbolAddress(&address, weights));
#ifdef FIXED
    const void *symbol = weights;
#else
    const void *symbol = address;
#endif
    OK(cudaMemcpyToSymbol(symbol, host, sizeof host)); // BUG
    OK(cudaDeviceSynchronize());
}
