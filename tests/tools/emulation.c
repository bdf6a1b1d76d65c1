// Preloaded into every aarch64 program of the tests. It makes up for four things in which QEMU differs from a kernel:
// it cannot start another aarch64 program, it refuses a child that sends no signal, it is the executable and the name of each
// of its processes, and it has a thread of its own.
//
// EMULATOR is QEMU's path. Files under ROOT take the place of the machine's.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// The words of QEMU's command line that come before the program's path.
enum { OPTIONS = 5 };

static long system_call(long number, const long given[6]) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = given[0], x1 __asm__("x1") = given[1], x2 __asm__("x2") = given[2];
    register long x3 __asm__("x3") = given[3], x4 __asm__("x4") = given[4], x5 __asm__("x5") = given[5];
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    long result = x0;
    if (result >= 0 || result < -4095) return result;
    errno = -result;
    return -1;
}
#define CALL(name, ...) system_call(SYS_##name, (long[6]){__VA_ARGS__})

// Returns how many bytes it has read. It passes cutrace's own exports by.
static long read_start(const char *path, void *bytes, size_t size) {
    long file = CALL(openat, AT_FDCWD, (long)path, O_RDONLY | O_NONBLOCK), count = CALL(read, file, (long)bytes, size);
    CALL(close, file);
    return count;
}

static int execute(const char *path, char *const *arguments, char *const *environment) {
    union { Elf64_Ehdr elf; char line[256]; } start = {0};
    char in_root[PATH_MAX];
    snprintf(in_root, sizeof in_root, ROOT "%s", path);
    const char *program = path[0] == '/' && !access(in_root, F_OK) ? in_root : path;
    if (!access(program, X_OK)) read_start(program, &start, sizeof start - 1);
    int count = 0, used = 0;
    while (arguments[count]) count++;
    const char *words[OPTIONS + 2 + count];
    int is_script = !strncmp(start.line, "#!", 2);
    if (is_script) {
        char *rest;
        start.line[strcspn(start.line, "\n")] = 0;
        words[used++] = strtok_r(start.line + 2, " ", &rest);
        if (*rest) words[used++] = rest;
        words[used++] = path;
    } else if (!memcmp(start.elf.e_ident, ELFMAG, SELFMAG) && start.elf.e_machine == EM_AARCH64) {
        const char *first[OPTIONS + 1] = {EMULATOR, "-L", ROOT, "-0", count ? arguments[0] : "", program};
        memcpy(words, first, sizeof first);
        used = OPTIONS + 1;
    } else {
        return CALL(execve, (long)path, (long)arguments, (long)environment);
    }
    for (int at = 1; at < count; at++) words[used++] = arguments[at];
    words[used] = 0;
    if (is_script) return execute(words[0], (char **)words, environment);
    return CALL(execve, (long)EMULATOR, (long)words, (long)environment);
}

// The file is opened again, since the descriptor may close before QEMU reads it.
static int execute_at(int folder, const char *path, char *const *arguments, char *const *environment) {
    if (folder == AT_FDCWD || path[0] == '/') return execute(path, arguments, environment);
    char whole[PATH_MAX];
    snprintf(whole, sizeof whole, "/proc/self/fd/%d%s%s", dup(folder), *path ? "/" : "", path);
    return execute(whole, arguments, environment);
}

int fexecve(int file, char *const arguments[], char *const environment[]) { return execute_at(file, "", arguments, environment); }

// The C library calls its own `execve` directly, as from `posix_spawn`, so that function is made to jump here.
__attribute__((constructor)) static void take_over_execve(void) {
    const struct { unsigned load_x16, jump_to_x16; void *target; } jump = {0x58000050, 0xd61f0200, execute};
    char *function = dlvsym(RTLD_NEXT, "execve", "GLIBC_2.17"), *page = function - (size_t)function % getpagesize();
    mprotect(page, function + sizeof jump - page, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(function, &jump, sizeof jump);
    mprotect(page, function + sizeof jump - page, PROT_READ | PROT_EXEC);
}

long syscall(long number, ...) {
    long given[6];
    va_list list;
    va_start(list, number);
    for (int at = 0; at < 6; at++) given[at] = va_arg(list, long);
    va_end(list);
    if (number == SYS_execve) return execute((char *)given[0], (char **)given[1], (char **)given[2]);
    if (number == SYS_execveat) return execute_at(given[0], (char *)given[1], (char **)given[2], (char **)given[3]);
    if (number == SYS_clone && !(int)given[0]) given[0] = SIGCHLD;
    return system_call(number, given);
}

__attribute__((constructor)) static void take_the_programs_name(void) { prctl(PR_SET_NAME, program_invocation_short_name); }

// Another process's executable is the program on QEMU's command line.
ssize_t readlink(const char *path, char *target, size_t size) {
    char other[64], line[2 * PATH_MAX] = {0}, *word = line, program[PATH_MAX];
    int process, end = 0;
    if (sscanf(path, "/proc/%d/exe%n", &process, &end) == 1 && end) {
        snprintf(other, sizeof other, "/proc/%d/cmdline", process);
        read_start(other, line, sizeof line - OPTIONS - 1);
    }
    if (strcmp(line, EMULATOR)) return CALL(readlinkat, AT_FDCWD, (long)path, (long)target, size);
    for (int at = 0; at < OPTIONS; at++) word += strlen(word) + 1;
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof whole, "/proc/%d/%s/%s", process, *word == '/' ? "root" : "cwd", word);
    if (!realpath(whole, program)) return -1;
    size_t length = strnlen(program, size);
    memcpy(target, program, length);
    return length;
}

// The process's own list of threads is one shorter. It is only ever counted.
DIR *opendir(const char *path) {
    long file = CALL(openat, AT_FDCWD, (long)path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NONBLOCK);
    DIR *folder = file < 0 ? 0 : fdopendir(file);
    if (folder && !strcmp(path, "/proc/self/task")) while (readdir(folder)->d_name[0] == '.') {}
    return folder;
}
