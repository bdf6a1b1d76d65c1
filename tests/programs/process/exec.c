// Uses CUDA, closes every descriptor that it did not open, and then becomes another program.
#include "../support.h"
#include <unistd.h>

int main(int count, char **arguments) {
    enter_primary_context();
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    OK(cuCtxSynchronize());
    CHECK(count > 1 && execv(arguments[1], arguments + 1) == 0);
}
