// A helper that is linked statically. It can start other programs with -DSTARTS, and it names the driver with -DLOADS.
#include <stdio.h>
#include <unistd.h>

extern char **environ;

int main(int count __attribute__((unused)), char **arguments __attribute__((unused))) {
    for (char **entry = environ; *entry; entry++) puts(*entry);
#ifdef STARTS
    if (count > 1) execv(arguments[1], arguments + 1);
#endif
#ifdef LOADS
    if (count > 1) puts("libcuda.so.1");
#endif
}
