// Usage: unaware ordinary|reaper. Checks that its first CUDA call leaves no child, signal or descriptor behind.
#include "../support.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

int main(int count, char **arguments) {
    // As process 1 of a container does, a reaper adopts its orphaned descendants.
    if (count > 1 && !strcmp(arguments[1], "reaper")) OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    OK(sigprocmask(SIG_BLOCK, &signals, 0));
    int ends[2];
    OK(pipe(ends));
    OK(fcntl(ends[0], F_SETFL, O_NONBLOCK));
    CHECK(dup2(ends[1], 0) == 0 && dup2(ends[1], 1) == 1);
    int before = open_descriptors();

    enter_primary_context();

    CHECK(open_descriptors() == before);
    CHECK(waitpid(-1, 0, WNOHANG) == -1 && errno == ECHILD);
    CHECK(sigpending(&signals) == 0 && !sigismember(&signals, SIGCHLD));
    close(0), close(1), close(ends[1]);
    char byte;
    CHECK(read(ends[0], &byte, 1) == 0);
}
