// What sanitizer_races.c gives the rest of the simulated Sanitizer API.
#pragma once
#include "tool.h"

enum { RACES_BEGIN_BYTES = 32 };

// Whether race.cu has this function. Only those that also call a patch of `--kernels` are looked for.
bool has_race_patch(const char *function);
bool run_races_begin(const void *parameters, int device);
void run_race_patch(const Instrumented *kernel, unsigned long long pc, const Step *step);
