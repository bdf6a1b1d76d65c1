// What the jobs for the simulated NCCL have in common.
#pragma once
#include "../../sim/nccl_api.h"
#include "../kernels.h"

#define ACCEPTED(call) CHECK((call) % NCCL_IN_PROGRESS == 0)

// Returns the state that the communicator is in once its calls are no longer in progress.
static inline int await_ready(ncclComm_t comm) {
    int state;
    do OK(ncclCommGetAsyncError(comm, &state));
    while (state == NCCL_IN_PROGRESS);
    return state;
}
