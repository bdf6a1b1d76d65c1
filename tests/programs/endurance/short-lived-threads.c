// Runs 10,000 threads that make one call each, on the smallest stack that there is. Then waits until neither this process
// nor its collector maps more than a few rings.
#include "../support.h"
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 10000, AT_ONCE = 4 };

static void *work(void *unused) {
    OK(cuStreamQuery(0));
    return unused;
}

static int rings_of(pid_t pid) {
    char line[512];
    int count = 0;
    snprintf(line, sizeof line, "/proc/%d/maps", pid);
    FILE *maps = fopen(line, "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, "memfd:cutrace") != 0;
    fclose(maps);
    return count;
}

int main(void) {
    pthread_t threads[AT_ONCE];
    pthread_attr_t small;
    OK(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
    for (int started = 0; started < THREADS; started += AT_ONCE) {
        for (int at = 0; at < AT_ONCE; at++) OK(pthread_create(threads + at, &small, work, 0));
        for (int at = 0; at < AT_ONCE; at++) OK(pthread_join(threads[at], 0));
    }
    alarm(100);
    while (rings_of(getpid()) + rings_of(getppid()) > 2) usleep(1000);
}
