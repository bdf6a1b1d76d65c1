// Shared by the test programs that use CUDA's real headers.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <initializer_list>

// A correct program stops at its first failure. One with a mistake carries on, so that it still cleans up.
static inline void expect_zero(int status, const char *text, int line) {
    if (status == 0) return;
    fprintf(stderr, "line %d: %s gave %d\n", line, text, status);
#ifdef FIXED
    exit(1);
#endif
}

// Success is 0 for the runtime, the driver, cuBLAS and cuSPARSE alike.
#define OK(...) expect_zero((int)(__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define CHECK(...) expect_zero(!(__VA_ARGS__), #__VA_ARGS__, __LINE__)

#ifdef FIXED
constexpr bool IS_FIXED = true;
#else
constexpr bool IS_FIXED = false;
#endif
