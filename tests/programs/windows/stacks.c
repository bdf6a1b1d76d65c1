// Calls CUDA from awkward stacks, and prints this program's part of each as the system unwinder sees it.
#include "support.h"
#include "../recording/alloca-frames.h"

FUNCTION probe(void) {
    void *frames[60], *module;
    int count = RtlCaptureStackBackTrace(0, 60, frames, 0);
    OK(cuStreamSynchronize(0));
    for (int at = 1; at < count && RtlPcToFileHeader(frames[at], &module) != GetModuleHandleA("kernel32.dll"); at++)
        if (module == GetModuleHandleA(0)) printf(" app.exe+%#x", (unsigned)((char *)frames[at] - (char *)module));
    puts("");
}

FUNCTION recurse(int depth) {
    char large[5000];
    KEEP(large);
    if (depth) recurse(depth - 1);
    else probe();
    KEEP(0);
}

static LONG WINAPI handler(EXCEPTION_POINTERS *exception) {
    KEEP(exception);
    probe();
    return EXCEPTION_CONTINUE_EXECUTION;
}

int main(void) {
    enter_primary_context();
    AddVectoredExceptionHandler(1, handler);
    for (int round = 0; round < 100; round++) outer(16 * (1 + round * 7 % 30), round % 3 == 0);
    for (int round = 0; round < 12; round++) {
        recurse(round % 4 * 10);
        RaiseException(1, 0, 0, 0);
    }
}
