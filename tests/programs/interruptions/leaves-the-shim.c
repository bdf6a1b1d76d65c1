// A signal handler runs in the middle of the shim's own work. Then the program makes 100 calls.
//   recording   the handler jumps out while a call is being recorded
//   returning   it calls CUDA there, and returns
//   guard       it jumps out while --guard is waiting for the driver
// Link with -rdynamic: the signal is raised by this file's versions of two functions of the C library.
#define _GNU_SOURCE
#include "../support.h"
#include "../oldest_glibc.h"
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static sigjmp_buf back;
static volatile int in_syscall, in_lock, signals;

// The shim asks the system whether it can read a struct that is not on the stack.
long raising_syscall(long, long, long, long, long, long, long) __asm__("syscall");
long raising_syscall(long number, long a, long b, long c, long d, long e, long f) {
    static long (*real)(long, ...);
    if (!real) real = dlvsym(RTLD_NEXT, "syscall", OLDEST_GLIBC);
    if (in_syscall) in_syscall = 0, raise(SIGALRM);
    return real(number, a, b, c, d, e, f);
}

// The simulator takes a lock in each call that does work.
int pthread_mutex_lock(pthread_mutex_t *mutex) {
    static int (*real)(pthread_mutex_t *);
    if (!real) real = dlvsym(RTLD_NEXT, "pthread_mutex_lock", OLDEST_GLIBC);
    if (in_lock) in_lock = 0, raise(SIGALRM);
    return real(mutex);
}

static void jump(int unused __attribute__((unused))) { signals++, siglongjmp(back, 1); }
static void call_and_return(int unused __attribute__((unused))) { signals++, cuStreamQuery(0); }

// The first round leaves the shim nothing to learn about the call in the second.
static void interrupt_second_round(int guards) {
    static long long copy[32];
    for (int round = 0; round < 2; round++) {
        Address buffer;
        OK(cuMemAlloc_v2(&buffer, 64));
        *(guards ? &in_lock : &in_syscall) = round;
        guards ? cuMemFree_v2(buffer) : cuMemcpy2D_v2((void *)copy);
    }
}

int main(int argc __attribute__((unused)), char **argv) {
    Handle stream, graph;
    int cancel_state;
    enter_primary_context();
    signal(SIGALRM, strcmp(argv[1], "returning") ? jump : call_and_return);
    if (!sigsetjmp(back, 1)) interrupt_second_round(!strcmp(argv[1], "guard"));
    CHECK(signals == 1);
    for (int i = 0; i < 100; i++) OK(cuCtxSynchronize());
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuStreamEndCapture(stream, &graph));
    OK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state));
    CHECK(cancel_state == PTHREAD_CANCEL_ENABLE);
}
