// Prints a line from inside a call that never returns.
#include "support.h"

static void hang(void *line) {
    puts(line);
    fflush(stdout);
    Sleep(INFINITE);
}

int main(void) {
    enter_primary_context();
    cuLaunchHostFunc(0, hang, "hanging");
}
