// The kernels that run on a checked launch's stream: one before each launch, and one after a launch that is given tensor maps.
#include "copies.h"

extern "C" __global__ void cutrace_update(const __grid_constant__ Update given) {
    update(&given, (Word)blockIdx.x * blockDim.x + threadIdx.x, (Word)gridDim.x * blockDim.x);
}

extern "C" __global__ void cutrace_survey(const __grid_constant__ Survey given) {
    survey(&given, (Word)blockIdx.x * blockDim.x + threadIdx.x, (Word)gridDim.x * blockDim.x);
}
