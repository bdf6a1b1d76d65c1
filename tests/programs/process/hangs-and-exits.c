// Two threads are in calls that never return, and SIGINT makes the program exit.
#include "../support.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static pthread_barrier_t inside;

static void hang(void *unused) {
    (void)unused;
    if (pthread_barrier_wait(&inside) == PTHREAD_BARRIER_SERIAL_THREAD) dprintf(1, "hanging\n");
    for (;;) pause();
}

static void *work(void *unused) {
    enter_primary_context();
    cuLaunchHostFunc(0, hang, 0);
    return unused;
}

int main(void) {
    pthread_t thread;
    signal(SIGINT, _exit);
    OK(pthread_barrier_init(&inside, 0, 2) || pthread_create(&thread, 0, work, 0));
    work(0);
}
