// Asks for the current device at several points. Under SIM_SHOW_QUERIES, each line shows who was asked.
#include "../support.h"
#include <sys/wait.h>
#include <unistd.h>

static void ask(const char *when) {
    int device = -1;
    printf("%s: ", when);
    if (cudaGetDevice(&device)) puts("fails");
    else printf("%d\n", device);
    fflush(stdout);
}

static void ask_at_exit(void) { ask("at exit"); }

static void launch(const char *name) {
    char *buffer;
    long long offset = 0;
    OK(cudaMalloc(&buffer, 1));
    Handle module, kernel = load_kernel(&module, name);
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&buffer, &offset}, 0));
}

int main(void) {
    int devices;
    atexit(ask_at_exit);
    OK(cudaGetDeviceCount(&devices));
    ask("at first");
    launch("poke");
    ask("after a launch");
    if (devices > 1) {
        OK(cudaSetDevice(1));
        ask("on the second device");
        OK(cudaSetDevice(0));
    }

    printf("without a pointer: ");
    CHECK(cudaGetDevice(0) == INVALID_VALUE && cudaGetLastError() == INVALID_VALUE);
    puts("fails");
    fflush(stdout);
    if (!fork()) ask("in a child"), _exit(0);
    wait(0);

    launch("fault");
    CHECK(cudaDeviceSynchronize() != 0);
    ask("after a fault");
    OK(cudaDeviceReset());
    launch("poke");
    ask("after a reset and a launch");
}
