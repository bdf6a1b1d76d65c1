// Loads the driver, uses it through both kinds of lookup and unloads it, more often than there are hooks for.
#include "support.h"

int main(void) {
    for (int round = 0; round < 120; round++) {
        HMODULE driver = LoadLibraryA("nvcuda.dll");
        Handle context;
        Address memory;
        __typeof__(&cuMemFree_v2) release;
        OK(FIND(driver, cuInit)(0));
        OK(FIND(driver, cuCtxCreate_v2)(&context, 0, 0));
        OK(FIND(driver, cuStreamSynchronize)(0));
        if (round % 40 == 39) {
            OK(FIND(driver, cuMemAlloc_v2)(&memory, 100));
            OK(FIND(driver, cuGetProcAddress_v2)("cuMemFree", (void **)&release, 13000, 0, 0));
            OK(release(memory));
        }
        OK(FIND(driver, cuCtxDestroy_v2)(context));
        CHECK(FreeLibrary(driver) && !GetModuleHandleA("nvcuda.dll"));
    }
}
