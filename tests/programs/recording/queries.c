// Makes calls that change nothing. With an argument, a forked child makes one more, which fails.
#include "../support.h"
#include <sys/wait.h>
#include <unistd.h>

int main(int arguments, char **unused) {
    int device = -1;
    OK(cudaSetDevice(0));
    for (int count = 0; count < 3; count++) {
        OK(cudaGetDevice(&device));
        OK(cudaGetLastError());
    }
    CHECK(device == 0 && unused);
    if (arguments > 1 && fork() == 0) printf("%d\n", cudaGetDevice(&device));
    wait(0);
}
