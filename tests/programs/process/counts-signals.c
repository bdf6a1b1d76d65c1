// Usage: counts-signals [leaves-the-group]. Prints its pid, and then the number of each signal that comes, with its value if it has one.
// The signal LAST ends it.
#include "../support.h"
#include <signal.h>
#include <unistd.h>

int main(int count, char **arguments) {
    (void)arguments;
    sigset_t all;
    siginfo_t signal;
    sigfillset(&all);
    OK(sigprocmask(SIG_BLOCK, &all, 0));
    if (count > 1) OK(setpgid(0, 0));
    enter_primary_context();
    printf("%d\n", getpid());
    fflush(stdout);
    while (sigwaitinfo(&all, &signal) != LAST) {
        printf(signal.si_code == SI_QUEUE ? "%d=%d\n" : "%d\n", signal.si_signo, signal.si_value.sival_int);
        fflush(stdout);
    }
}
