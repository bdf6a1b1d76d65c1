// Calls CUDA, and then starts PROGRAM with an environment of its own. Usage: starts HOW PROGRAM [VARIABLE=value...]
#define _GNU_SOURCE
#include "../support.h"
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) (!strcmp(how, name))

int main(int count, char **arguments) {
    CHECK(count >= 3);
    char *how = arguments[1], *program = arguments[2], **own = arguments + 3, *line[] = {program, 0};
    int status = 0;
    pid_t child = 0;
    enter_primary_context();
    CHECK(execl("./missing", "1", "2", "3", "4", "5", "6", "7", (char *)0) == -1 && errno == ENOENT);

    if (IS("execv") || IS("execvp") || IS("execl") || IS("execlp") || IS("system") || IS("popen")) {
        OK(clearenv());
        for (char **entry = own; *entry; entry++) OK(putenv(*entry));
    }
    if (IS("system")) return system(program) != 0;
    if (IS("popen")) return pclose(popen(program, "w")) != 0;
    if (IS("posix_spawn")) OK(posix_spawn(&child, program, 0, 0, line, own));
    if (IS("posix_spawnp")) OK(posix_spawnp(&child, program, 0, 0, line, own));
    if (!child && !(child = vfork())) {
        if (IS("execve")) execve(program, line, own);
        if (IS("execvpe")) execvpe(program, line, own);
        if (IS("execle")) execle(program, program, "--", "env", "--", "env", "--", "env", (char *)0, own);
        if (IS("fexecve")) fexecve(open(program, O_RDONLY), line, own);
        if (IS("execv")) execv(program, line);
        if (IS("execvp")) execvp(program, line);
        if (IS("execl")) execl(program, program, (char *)0);
        if (IS("execlp")) execlp(program, program, (char *)0);
        _exit(127);
    }
    return wait(&status) < 0 || status != 0;
}
