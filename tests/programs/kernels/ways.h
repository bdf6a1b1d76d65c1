// For a program whose one argument names the function to run.
#pragma once
#include "../support.h"

typedef struct { const char *name; void (*run)(void); } Way;
#define WAY(name) {#name, name}

// `ways` ends with an empty one.
static inline void run_way(const Way *ways, int count, char **arguments) {
    CHECK(count == 2);
    while (ways->name && strcmp(ways->name, arguments[1])) ways++;
    CHECK(ways->name);
    ways->run();
}
