// Relies on the layout of the environment, as bash, language runtimes and programs that rewrite their title do.
#include "../support.h"
#include <sys/auxv.h>

extern char **environ;

int main(int argc, char **argv) {
    CHECK(environ == argv + argc + 1);
    char **entry = environ, *end = argv[argc - 1] + strlen(argv[argc - 1]) + 1;
    for (; *entry; entry++) {
        CHECK(*entry == end);
        end += strlen(*entry) + 1;
    }
    unsigned long *auxiliary = (unsigned long *)(entry + 1);
    while (*auxiliary != AT_PAGESZ) auxiliary += 2;
    CHECK(auxiliary[1] == getauxval(AT_PAGESZ));

    // The title takes the place of all strings, and NVTX must still find its tool.
    memset(argv[0], 'x', end - argv[0] - 1);
    OK(clearenv());
    CHECK(!getenv("PATH") && getenv("NVTX_INJECTION64_PATH"));
    OK(setenv("NVTX_INJECTION64_PATH", "another-tool.so", 1));
    CHECK(!strcmp(getenv("NVTX_INJECTION64_PATH"), "another-tool.so"));
    OK(unsetenv("NVTX_INJECTION64_PATH"));
    enter_primary_context();
}
