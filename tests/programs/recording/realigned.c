// Prints whether cutrace has needed the system unwinder: after calls from a frame that realigns the stack, and after one from a signal handler.
#define _GNU_SOURCE
#include "../support.h"
#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>

static int backtraces;

int _Unwind_Backtrace(void *visit, void *state) {
    backtraces++;
    return ((int (*)(void *, void *))dlsym(RTLD_NEXT, "_Unwind_Backtrace"))(visit, state);
}

static void handler(int signal) {
    (void)signal;
    OK(cuStreamSynchronize(0));
}

__attribute__((noinline)) static void realigned(size_t bytes) {
    _Alignas(64) char tensor_map[128];
    OK(cuStreamSynchronize(0));
    __asm__ volatile("" ::"r"(tensor_map), "r"(alloca(bytes)) : "memory");
}

int main(void) {
    enter_primary_context();
    for (int round = 0; round < 6; round++) realigned(16 + round % 3 * 300);
    puts(backtraces ? "needed" : "not needed");
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    puts(backtraces ? "needed" : "not needed");
}
