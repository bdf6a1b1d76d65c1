// For a program whose argument names one of several ways to run. A misspelt way fails, so that no test passes by doing nothing.
#pragma once
#include "support.h"

typedef struct { const char *name; void (*run)(void); } Way;
#define WAY(name) {#name, name}

// For ways that are functions. `ways` ends with an empty one.
static inline void run_way(const Way *ways, int count, char **arguments) {
    CHECK(count >= 2);
    while (ways->name && strcmp(ways->name, arguments[1])) ways++;
    CHECK(ways->name);
    ways->run();
}

// For ways that are branches. The program ends with `CHECK(is_way_known)`.
static int is_way_known;
static inline int is_way(const char *given, const char *name) { return !strcmp(given, name) && (is_way_known = 1); }
