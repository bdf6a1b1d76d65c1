// Usage: healthy waits|exec|jump|jump-within. Each enters a call, prints its pid, and exits when its input ends.
// Only `waits` and `jump-within` are still in that call by then.
#include "../support.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

static sigjmp_buf back;

static void jump(int signal) { siglongjmp(back, signal); }

static void wait_for_input(void *unused) {
    (void)unused;
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF) continue;
}

static void *replace_program(void *unused) {
    execlp("sh", "sh", "-c", "echo $$; exec cat", NULL);
    return unused;
}

static void exec_in_another_thread(void *unused) {
    pthread_t thread;
    OK(pthread_create(&thread, 0, replace_program, unused));
    for (;;) pause();
}

static void be_interrupted(void *unused) {
    (void)unused;
    raise(SIGALRM);
}

static void jump_within(void *unused) {
    if (!sigsetjmp(back, 1)) raise(SIGALRM);
    wait_for_input(unused);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    enter_primary_context();
    signal(SIGALRM, jump);
    if (!strcmp(arguments[1], "waits")) OK(cuLaunchHostFunc(0, wait_for_input, 0));
    if (!strcmp(arguments[1], "exec")) OK(cuLaunchHostFunc(0, exec_in_another_thread, 0));
    if (!strcmp(arguments[1], "jump-within")) OK(cuLaunchHostFunc(0, jump_within, 0));
    if (!strcmp(arguments[1], "jump")) {
        if (!sigsetjmp(back, 1)) OK(cuLaunchHostFunc(0, be_interrupted, 0));
        wait_for_input(0);
    }
}
