// Allocates 1, 2, 3 and 4 bytes: after a longjmp, in a thread's destructor, in an exit handler and in a destructor.
#include "../support.h"
#include <pthread.h>
#include <setjmp.h>

static jmp_buf escape;
static Handle context;

static void allocate(size_t size) {
    Address buffer;
    cuCtxSetCurrent(context);
    cuMemAlloc_v2(&buffer, size);
}

static void jump(void *target) { longjmp(target, 1); }
static void at_thread_exit(void *size) { allocate((size_t)size); }
static void at_exit(void) { allocate(3); }
__attribute__((destructor)) static void at_unload(void) { allocate(4); }

static void *work(void *size) {
    pthread_key_t key;
    OK(cuCtxSetCurrent(context));
    OK(pthread_key_create(&key, at_thread_exit));
    OK(pthread_setspecific(key, size));
    return 0;
}

int main(void) {
    pthread_t thread;
    Address buffer;
    context = enter_primary_context();
    if (!setjmp(escape)) cuLaunchHostFunc(0, jump, escape);
    OK(cuMemAlloc_v2(&buffer, 1));
    OK(pthread_create(&thread, 0, work, (void *)2));
    OK(pthread_join(thread, 0));
    atexit(at_exit);
}
