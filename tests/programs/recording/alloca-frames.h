// Frames of varying size, which only their frame pointers can unwind.
#pragma once
#include <stddef.h>

#define FUNCTION __attribute__((noipa)) static void
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

FUNCTION probe(void);

// The two sizes add up to the same, so that different stacks end at the same stack pointer.
FUNCTION inner(size_t bytes) {
    KEEP(__builtin_alloca(bytes));
    probe();
    KEEP(0);
}

FUNCTION outer(size_t bytes, int branch) {
    KEEP(__builtin_alloca(bytes));
    if (branch) {
        inner(1024 - bytes);
        KEEP(1);
    } else {
        inner(1024 - bytes);
        KEEP(2);
    }
}
