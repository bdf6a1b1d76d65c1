// Runs the rest of its command line, suspended at first or not, or alone with its own environment, and exits as that did.
#include "support.h"

int main(int count, char **arguments) {
    CHECK(count > 2);
    DWORD flags = strcmp(arguments[1], "suspended") ? 0 : CREATE_SUSPENDED, code;
    char *variables = strcmp(arguments[1], "alone") ? 0 : "SystemRoot=C:\\windows\0";
    PROCESS_INFORMATION child;
    CHECK(CreateProcessA(0, strstr(GetCommandLineA(), arguments[2]), 0, 0, TRUE, flags, variables, 0, &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)}, &child));
    CHECK(!flags || ResumeThread(child.hThread) == 1);
    WaitForSingleObject(child.hProcess, INFINITE);
    CHECK(GetExitCodeProcess(child.hProcess, &code));
    return code;
}
