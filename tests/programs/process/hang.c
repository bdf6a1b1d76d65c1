// Prints a line from inside a call that never returns.
#include "../support.h"
#include <unistd.h>

static void hang(void *line) {
    puts(line);
    fflush(stdout);
    for (;;) pause();
}

int main(void) {
    enter_primary_context();
    cuLaunchHostFunc(0, hang, "hanging");
}
