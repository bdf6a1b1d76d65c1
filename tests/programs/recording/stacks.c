// Calls CUDA from awkward stacks, and prints each stack as the system unwinder sees it.
#define _GNU_SOURCE
#include "../support.h"
#include "alloca-frames.h"
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>

FUNCTION probe(void) {
    void *frames[100];
    int count = backtrace(frames, 100);
    OK(cuStreamSynchronize(0));
    for (int at = 1; at < count; at++) {
        Dl_info found;
        // On Arm, a signal handler returns to code of the system's, which is in no file.
        if (!dladdr(frames[at], &found) || !strchr(found.dli_fname, '/')) continue;
        const char *module = strrchr(found.dli_fname, '/') + 1;
        if (strncmp(module, "libc.", 5)) printf(" %s+%#tx", module, (char *)frames[at] - (char *)found.dli_fbase);
    }
    puts("");
}

FUNCTION realigned(size_t bytes) {
    _Alignas(256) char aligned[8];
    KEEP(aligned);
    KEEP(alloca(bytes));
    probe();
    KEEP(0);
}

FUNCTION recurse(int depth) {
    if (depth) recurse(depth - 1);
    else probe();
    KEEP(0);
}

// Each path gives another stack, and all of them end at the same place and depth.
FUNCTION wander(unsigned path, int depth) {
    if (!depth) probe();
    else if (path & 1) {
        wander(path / 2, depth - 1);
        __asm__ volatile("nop");
    } else wander(path / 2, depth - 1);
    KEEP(0);
}

FUNCTION handler(int signal) {
    probe();
    KEEP(signal);
}

FUNCTION through_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(plugin, "call"))(probe);
    OK(dlclose(plugin));
}

int main(void) {
    static char side_stack[1 << 18];
    enter_primary_context();
    OK(sigaltstack(&(stack_t){.ss_sp = side_stack, .ss_size = sizeof side_stack}, 0));
    OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0));
    OK(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler}, 0));
    for (int round = 0; round < 100; round++) outer(16 * (1 + round * 7 % 30), round % 3 == 0);
    for (int round = 0; round < 12; round++) {
        recurse(round % 4 * 10);
        realigned(16 + round % 3 * 300);
        raise(round % 2 ? SIGUSR1 : SIGUSR2);
    }
    // A few that take turns, and then more than a thread keeps.
    for (int round = 0; round < 60; round++) wander(round * round % 11, 5);
    for (int round = 0; round < 3000; round++) wander(round % 2900, 48);
    for (int round = 0; round < 4; round++) through_plugin(round % 2 ? "./small.so" : "./large.so");
}
