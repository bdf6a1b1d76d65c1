// Prints a line from inside a call that never returns.
#include "support.h"

static void hang(void *line) {
    puts(line);
    fflush(stdout);
    Sleep(INFINITE);
}

// As Windows does by default. Wine's own handler exits with 0.
static BOOL WINAPI interrupted(DWORD event) { ExitProcess(event == CTRL_C_EVENT ? STATUS_CONTROL_C_EXIT : 1); }

int main(void) {
    SetConsoleCtrlHandler(interrupted, TRUE);
    enter_primary_context();
    cuLaunchHostFunc(0, hang, "hanging");
}
