// Holds the library, just after it has started a collector, until that collector is gone. For one that gives up at once.
#include "../support.h"
#include <sys/wait.h>
#include <unistd.h>

static int real_stderr, from_collector, was_held;

// The library waits here for its go-between. The collector then holds the pipe's only writing end.
pid_t waitpid(pid_t child, int *status, int options) {
    child = wait4(child, status, options, 0);
    CHECK(dup2(real_stderr, 2) == 2);
    char text[256];
    for (ssize_t size; (size = read(from_collector, text, sizeof text)) > 0;) CHECK(write(2, text, size) == size);
    was_held = 1;
    return child;
}

int main(void) {
    int ends[2];
    OK(pipe(ends));
    real_stderr = dup(2), from_collector = ends[0];
    CHECK(dup2(ends[1], 2) == 2);
    close(ends[1]);
    enter_primary_context();
    CHECK(was_held);
}
