// Calls into solver.cpp.
#include "support.h"

int main(void) {
    int (*finish)(void *, void *) = (void *)GetProcAddress(LoadLibraryA("solver.dll"), "?finish@solver@@YAHPEAMP6AHPEAX@Z@Z");
    void *memory;
    CHECK(finish);
    OK(cudaMalloc(&memory, 64));
    return finish(memory, cudaFree);
}
