// Forks inside a call, and 50 times while another thread makes calls. Half of those children go on to exec.
#include "../support.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child = -1;
static int done;

static void split(void *unused) {
    (void)unused;
    child = fork();
}

static void reap(void) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *keep_calling(void *unused) {
    while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) {
        OK(cuStreamQuery(0));
        usleep(20);  // Keeps the trace small.
    }
    return unused;
}

int main(int count, char **arguments) {
    pthread_t thread;
    enter_primary_context();
    if (count > 1) return 0;
    OK(cuLaunchHostFunc(0, split, 0));
    if (!child) exit(0);
    reap();
    OK(pthread_create(&thread, 0, keep_calling, 0));
    for (int round = 0; round < 50; round++) {
        child = fork();
        if (!child) exit(round % 2 ? execl(arguments[0], "child", "child", (char *)0) : 0);
        reap();
    }
    __atomic_store_n(&done, 1, __ATOMIC_RELAXED);
    return pthread_join(thread, 0);
}
