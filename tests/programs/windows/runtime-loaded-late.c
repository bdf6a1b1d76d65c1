// Loads the runtime that is named, and prints what two calls of it return.
#include "support.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    HMODULE runtime = LoadLibraryA(arguments[1]);
    void *memory = 0;
    CHECK(runtime);
    printf("%d", FIND(runtime, cudaMalloc)(&memory, 4096));
    printf(" %d", FIND(runtime, cudaMemset3D)((Pitched){memory, 64, 64, 8}, 7, (Extent){32, 4, 2}));
}
