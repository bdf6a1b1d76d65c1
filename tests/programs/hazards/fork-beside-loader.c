// Forks while another thread's first CUDA call has the shim list the loaded modules, under the loader's lock.
#define _GNU_SOURCE
#include "../support.h"
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef int Visit(struct dl_phdr_info *, size_t, void *);

static __thread int lingers;
static sem_t locked, forked;

// Keeps the lock until the fork has happened. A fork that rightly waits for the lock is let through after a while.
static int linger(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
#ifdef UNTIL_FORKED
    limit.tv_sec += 60;
#endif
    limit.tv_nsec += 300000000;
    if (limit.tv_nsec >= 1000000000) limit.tv_sec++, limit.tv_nsec -= 1000000000;
    sem_post(&locked);
    sem_timedwait(&forked, &limit);
    return 1;
}

int dl_iterate_phdr(Visit *visit, void *data) {
    static int (*real)(Visit *, void *);
    if (!real) real = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    if (lingers) lingers = 0, real(linger, 0);
    return real(visit, data);
}

static void *call_cuda(void *unused) {
    lingers = 1;
    enter_primary_context();
    // Otherwise the shim has not listed the modules, and this program shows nothing.
    CHECK(!lingers);
    return unused;
}

static int stop_at_once(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    return 1;
}

int main(void) {
    pthread_t thread;
    int status;
    OK(sem_init(&locked, 0, 0));
    OK(sem_init(&forked, 0, 0));
    OK(pthread_create(&thread, 0, call_cuda, 0));
    OK(sem_wait(&locked));
    pid_t child = fork();
    if (!child) {
        alarm(10);
        _exit(dl_iterate_phdr(stop_at_once, 0) != 1);
    }
    OK(sem_post(&forked));
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return pthread_join(thread, 0);
}
