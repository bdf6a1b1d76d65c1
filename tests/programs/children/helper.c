// A helper that prints its environment. It can start other programs with -DSTARTS, names the driver with -DLOADS, and has
// the marks of a Go program that can start others with -DLIKE_GO.
#include <stdio.h>
#include <unistd.h>

extern char **environ;

#ifdef LIKE_GO
__attribute__((section(".go.buildinfo"))) const char FUNCTION_NAMES[] = "syscall.forkExec";
#endif

int main(int count __attribute__((unused)), char **arguments __attribute__((unused))) {
    for (char **entry = environ; *entry; entry++) puts(*entry);
#ifdef STARTS
    if (count > 1) execv(arguments[1], arguments + 1);
#endif
#ifdef LOADS
    if (count > 1) puts("libcuda.so.1");
#endif
}
