// A child starts CUDA, and makes its mistake only after its parent is gone.
#include "../support.h"
#include <unistd.h>

int main(void) {
    int started[2], orphaned[2];
    char byte;
    OK(pipe(started));
    OK(pipe(orphaned));
    if (fork()) return read(started[0], &byte, 1) != 1;

    Address buffer;
    close(orphaned[1]);
    enter_primary_context();
    CHECK(write(started[1], "", 1) == 1);
    OK(read(orphaned[0], &byte, 1));
    for (int count = 0; count < 100000; count++) OK(cuCtxSynchronize());
    OK(cuMemAlloc_v2(&buffer, 100));
    OK(cuMemFree_v2(buffer));
    cuMemFree_v2(buffer);
}
