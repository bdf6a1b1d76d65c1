// Acts while a copy into pinned memory has not run. The argument names the way.
#define _GNU_SOURCE
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include "../kernels.h"
#include "../ways.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) is_way(how, name)

enum { SIZE = 1 << 16, MANY = 260 };

static char *on_host;
static sigjmp_buf recovery;
static volatile int signals_counted;

static void recover(int signal) { siglongjmp(recovery, signal); }
static void count(int signal) { signals_counted += signal == SIGSEGV; }
static void nothing(void *unused) { (void)unused; }
static void touch(int unused) { (void)unused, (void)*(volatile char *)on_host; }

static int is_blocked(void) {
    sigset_t mask;
    OK(pthread_sigmask(SIG_BLOCK, 0, &mask));
    return sigismember(&mask, SIGSEGV);
}

static void *touch_blocked(void *unused) {
    CHECK(is_blocked());
    touch(0);
    return unused;
}

static int handles_a_fault(void) {
    if (sigsetjmp(recovery, 1)) return !is_blocked();
    *(volatile char *)(Address)signals_counted = 1;
    return 0;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const char *how = argv[1];
    char *image;
    int ends[2], status;
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    signal(SIGSEGV, recover);
    if (IS("thread")) OK(pthread_sigmask(SIG_SETMASK, &all, 0));
    Handle stream = new_stream(0);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(cudaMalloc(&image, SIZE));
    OK(cudaMallocHost((void *)&on_host, MANY * SIZE));
    OK(cudaMemset(image, 7, SIZE));
    if (IS("behind-callback")) OK(cuLaunchHostFunc(stream, nothing, 0));
    for (int at = 0; at < (IS("many") ? MANY : 1); at++)
        OK(cudaMemcpyAsync(on_host + at * SIZE, image, IS("small") ? 4000 : SIZE, DEVICE_TO_HOST, stream));
    if (IS("before-callback")) OK(cuLaunchHostFunc(stream, nothing, 0));
    on_host += SIZE / 2;

    if (IS("sigprocmask")) sigprocmask(SIG_BLOCK, &all, 0), touch_blocked(0);
    if (IS("sighold")) sighold(SIGSEGV), touch_blocked(0);
    if (IS("sigblock")) sigblock(-1), touch_blocked(0);
    if (IS("sigset")) sigset(SIGSEGV, SIG_DFL), sigset(SIGSEGV, SIG_HOLD), touch_blocked(0);
    if (IS("sysv_signal")) sysv_signal(SIGSEGV, SIG_DFL), touch(0);
    if (IS("sigignore")) sigignore(SIGSEGV), touch(0);
    if (IS("thread")) pthread_create(&thread, 0, touch_blocked, 0), pthread_join(thread, 0);
    if (IS("handler")) sigaction(SIGUSR1, &(struct sigaction){.sa_handler = touch, .sa_mask = all}, 0), raise(SIGUSR1);

    struct iovec piece = {on_host, 8};
    if (IS("write")) CHECK(write(ends[0], on_host, 8) == 8);
    if (IS("read")) CHECK(write(ends[0], "12345678", 8) == 8 && read(ends[1], on_host, 8) == 8);
    if (IS("writev")) CHECK(writev(ends[0], &piece, 1) == 8);
    if (IS("sendmsg")) CHECK(sendmsg(ends[0], &(struct msghdr){.msg_iov = &piece, .msg_iovlen = 1}, 0) == 8);
    if (IS("fwrite")) CHECK(fwrite(on_host, 4096, 4, tmpfile()) == 4);

    if (IS("bad-vector")) CHECK(writev(ends[0], (struct iovec *)(Address)argc, 1) == -1);
    if (IS("fork") && !fork()) _exit(getcwd(on_host, 4096) == 0);
    if (IS("vfork") && !vfork()) _exit(signal(SIGSEGV, SIG_DFL) != recover);
    if (IS("fork") || IS("vfork")) CHECK(wait(&status) > 0 && status == 0 && handles_a_fault());
    if (IS("sent")) {
        signal(SIGSEGV, count), sighold(SIGSEGV), raise(SIGSEGV);
        CHECK(signals_counted == 0 && !sigrelse(SIGSEGV) && signals_counted == 1);
    }
    if (IS("blocked-fault")) sighold(SIGSEGV), handles_a_fault();
    OK(cudaStreamSynchronize(stream));
    CHECK(is_way_known);
}
