// One rank of a job. Usage: job NAME WAY [ODD_RANK [STEPS]]. NAME stands for the unique id that a real job would pass round.
//
// Rank ODD_RANK differs from the others in its third step, in the way that WAY names. Where it is late, it waits for its input to end.
#include "rank.h"
#include <signal.h>
#include <unistd.h>

enum { COUNT = 64 };

static const char *way;
static int rank, size, odd_rank;
static unsigned *own, *all;
static Handle stream;

static int from_launcher(const char *variable, const char *of_open_mpi) { return atoi(getenv(getenv(variable) ? variable : of_open_mpi)); }
static int is_way(const char *name) { return !strcmp(way, name); }
static int is_odd(const char *name) { return rank == odd_rank && is_way(name); }

static void be_late(void) {
    while (getchar() != EOF) continue;
}

static void usual_step(ncclComm_t comm) {
    ACCEPTED(ncclReduce(own, own, COUNT, NCCL_FLOAT32, NCCL_SUM, 0, comm, stream)); // usual
}

static void third_step(ncclComm_t comm) {
    if (is_odd("late")) be_late();
    if (is_odd("exits")) exit(0);
    if (is_odd("is_killed")) raise(SIGTERM);
    if (is_odd("aborts")) ncclCommAbort(comm), exit(1);
    if (is_odd("kind")) ACCEPTED(ncclAllReduce(own, own, COUNT, NCCL_FLOAT32, NCCL_SUM, comm, stream)); // kind
    else if (is_odd("count") || is_odd("type") || is_odd("reduction") || is_odd("root"))
        ACCEPTED(ncclReduce(own, own, COUNT - is_way("count"), is_way("type") ? NCCL_INT32 : NCCL_FLOAT32, is_way("reduction") * NCCL_MAX, is_way("root"), comm, stream)); // odd
    else if (!is_odd("skips")) usual_step(comm);
}

// All of this differs between the ranks, and is right.
static void near_misses(ncclComm_t comm) {
    ncclComm_t half, none;
    if (rank == 0) ACCEPTED(ncclAllReduce(own, own, 0, NCCL_FLOAT32, NCCL_SUM, comm, stream));
    ACCEPTED(rank ? ncclBcast(own, COUNT, NCCL_FLOAT32, 0, comm, stream) : ncclBroadcast(own, own, COUNT, NCCL_FLOAT32, 0, comm, stream));
    ACCEPTED(ncclAllReduce(own, own, COUNT, NCCL_FLOAT32, 100 + rank, comm, stream));
    // Only the root's buffer is used.
    ACCEPTED(ncclReduce(own, rank ? all + size * COUNT - 1 : all, COUNT, NCCL_FLOAT32, NCCL_SUM, 0, comm, stream));
    if (rank % 2) OK(ncclGroupStart());
    ACCEPTED(ncclAllGather(all + rank * COUNT, all, COUNT, NCCL_FLOAT32, comm, stream));
    if (rank < 2) ACCEPTED(rank ? ncclRecv(own, 1, NCCL_INT32, 0, comm, stream) : ncclSend(own, 1, NCCL_INT32, 1, comm, stream));
    if (rank % 2) ACCEPTED(ncclGroupEnd());
    OK(ncclCommSplit(comm, rank % 2, 0, &half, 0));
    OK(ncclCommSplit(comm, rank ? NCCL_NO_COLOR : 0, 0, &none, 0));
    for (int step = 0; step <= rank % 2; step++) OK(ncclAllReduce(own, own, 1 + rank % 2, NCCL_FLOAT32, NCCL_SUM, half, stream));
    OK(ncclAllGather(own, all, COUNT - is_odd("half"), NCCL_FLOAT32, half, stream)); // half
    OK(ncclCommDestroy(half));
    if (none) OK(ncclCommDestroy(none));
}

int main(int count, char **arguments) {
    ncclUniqueId id = {0};
    ncclComm_t comm;
    rank = from_launcher("RANK", "OMPI_COMM_WORLD_RANK"), size = from_launcher("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE");
    snprintf(id.internal, sizeof id.internal, "%s", arguments[1]);
    way = arguments[2], odd_rank = count > 3 ? atoi(arguments[3]) : -1;
    long steps = count > 4 ? atol(arguments[4]) : 3;
    OK(cudaMalloc(&own, COUNT * sizeof *own));
    OK(cudaMalloc(&all, size * COUNT * sizeof *all));
    stream = new_stream(NON_BLOCKING);
    OK(LAUNCH(fill, stream, own, 1)); // before
    if (is_odd("never_joins")) be_late();
    if (rank % 3 == 0) OK(ncclCommInitRank(&comm, size, id, rank)); // made
    if (rank % 3 == 1) ACCEPTED(ncclCommInitRankConfig(&comm, size, id, rank, &id));
    if (rank % 3 == 2) OK(ncclCommInitRankScalable(&comm, size, rank, 1, &id, 0));
    if (is_way("near_misses") || is_way("half")) near_misses(comm);
    for (long step = 1; step <= steps; step++) {
        int is_third = step == (getenv("ODD_AT_END") ? steps : 3);
        if (steps > 3) OK(LAUNCH(noise, stream));
        if (is_third) third_step(comm);
        else usual_step(comm);
    }
    await_ready(comm);
    OK(cudaStreamSynchronize(stream)); // waits
    OK(ncclCommDestroy(comm)); // closes
}
