// Makes calls that change nothing. With an argument, a forked child makes one more, which fails.
#include "../support.h"
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    (void)arguments;
    int device = -1;
    OK(cudaSetDevice(0));
    for (int round = 0; round < 3; round++) {
        OK(cudaGetDevice(&device));
        OK(cudaGetLastError());
    }
    CHECK(device == 0);
    if (count > 1 && fork() == 0) printf("%d\n", cudaGetDevice(&device));
    wait(0);
}
