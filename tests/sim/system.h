// The little that the simulator needs of the system, on Linux and on Windows.
#pragma once
#include <stddef.h>

#ifdef _WIN32
// Declared here because windows.h takes many of our names.
__declspec(dllimport) void *LoadLibraryA(const char *name), *GetProcAddress(void *library, const char *name);
__declspec(dllimport) void *VirtualAlloc(void *address, size_t size, unsigned how, unsigned protection);

enum { COMMIT_AND_RESERVE = 0x3000, READABLE_AND_WRITABLE = 4 };

static inline void *open_driver(void) { return LoadLibraryA("nvcuda.dll"); }
static inline void *find_function(void *library, const char *name) { return GetProcAddress(library, name); }
static inline void *map_zeroes(size_t size) { return VirtualAlloc(0, size, COMMIT_AND_RESERVE, READABLE_AND_WRITABLE); }
static inline void after_fork(void (*in_child)(void)) { (void)in_child; }
static inline int make_pipe(const char *path) { return (void)path, -1; }
static inline int is_mapped_on_host(size_t address) { return (void)address, 0; }
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static inline void *open_driver(void) { return dlopen("libcuda.so.1", RTLD_NOW); }
static inline void *find_function(void *library, const char *name) { return dlsym(library, name); }
static inline void *map_zeroes(size_t size) { return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }
static inline void after_fork(void (*in_child)(void)) { pthread_atfork(0, 0, in_child); }
static inline int make_pipe(const char *path) { return mkfifo(path, 0600); }
static inline int is_mapped_on_host(size_t address) { return !msync((void *)(address & -getpagesize()), 1, MS_ASYNC); }
#endif
