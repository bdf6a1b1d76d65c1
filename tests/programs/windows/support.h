// What the Windows test programs share. windows.h and the CUDA header each have names of the other's.
#pragma once
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "../support.h"

#define FIND(library, name) ((__typeof__(&name))(void *)GetProcAddress(library, #name))
