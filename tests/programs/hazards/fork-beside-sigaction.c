// Forks while another thread sets the action for SIGSEGV. Each child resets that action, as a launcher does before exec.
#include "../support.h"
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void *set_action(void *unused) {
    while (!sigaction(SIGSEGV, &(struct sigaction){0}, 0)) continue;
    return unused;
}

int main(void) {
    pthread_t thread;
    enter_primary_context();
    OK(pthread_create(&thread, 0, set_action, 0));
    for (int round = 0; round < 30; round++) {
        pid_t child = fork();
        if (!child) _exit(signal(SIGSEGV, SIG_DFL) != SIG_DFL);
        // A child that is stuck has its signals blocked, so only its parent can end it.
        int status, waits = 0;
        while (!waitpid(child, &status, WNOHANG))
            if (usleep(1000), ++waits == 10000) kill(child, SIGKILL);
        CHECK(status == 0);
    }
}
