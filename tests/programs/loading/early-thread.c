// A library that starts a thread before the program does anything, as some maths libraries do.
#include "../support.h"
#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused) {
    pause();
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    OK(pthread_create(&thread, 0, idle, 0));
}
