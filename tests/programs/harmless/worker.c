// The CUDA program that the others start. Usage: worker echo WORD | exit CODE | raise SIGNAL | copy | title.
#include "../support.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static void use_cuda(void) {
    Address buffer;
    enter_primary_context();
    OK(cuMemAlloc_v2(&buffer, 64));
    OK(cuMemFree_v2(buffer));
}

// As `setproctitle` does, it moves the environment away and writes over the old one and the arguments.
static void set_title(char **arguments, const char *title) {
    char *end = arguments[0];
    for (char **word = arguments; *word; word++) end += strlen(end) + 1;
    for (char **entry = environ; *entry; entry++) {
        char *old = *entry;
        *entry = strdup(old);
        if (old == end) end += strlen(old) + 1;
        memset(old, 0, strlen(old));
    }
    memset(arguments[0], 0, end - arguments[0]);
    strcpy(arguments[0], title);
}

int main(int count, char **arguments) {
    CHECK(count > 1);
    if (!strcmp(arguments[1], "title")) {
        set_title(arguments, "worker: busy");
        if (!fork()) return use_cuda(), 0;
        CHECK(wait(0) > 0);
        use_cuda();
        return system("tr -d '\\0' </proc/$PPID/cmdline; echo; ./app echo child");
    }
    use_cuda();
    if (!strcmp(arguments[1], "echo")) puts(arguments[2]);
    if (!strcmp(arguments[1], "exit")) return atoi(arguments[2]);
    if (!strcmp(arguments[1], "raise")) raise(atoi(arguments[2]));
    if (!strcmp(arguments[1], "copy")) {
        setlinebuf(stdout);
        puts("copying");
        for (char line[256]; fgets(line, sizeof line, stdin);) {
            use_cuda();
            printf("copied %s", line);
        }
    }
}
