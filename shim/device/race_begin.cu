// Runs before each checked launch, on its stream.
#include "race.h"

extern "C" __global__ void cutrace_races_begin(const RaceBegin given) { begin_races(&given); }
