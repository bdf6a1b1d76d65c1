// Usage: killed-at-random SEED. Makes calls until a timer kills it, and keeps their count in the file `count`.
#include "../support.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int file = open("count", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(count == 2 && !ftruncate(file, 8));
    volatile long *finished = mmap(0, 8, PROT_WRITE, MAP_SHARED, file, 0);
    timer_t timer;
    srand(atoi(arguments[1]));
    OK(cuStreamQuery(0));
    OK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + rand() % 2000000}, 0));
    for (*finished = 1;; ++*finished) OK(cuStreamQuery(0));
}
