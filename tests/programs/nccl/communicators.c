// One rank of a job with groups, splits, shrinks or several communicators. Usage: communicators WAY [VARIANT].
#include "../ways.h"
#include "rank.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static const char *variant;
static int rank, size;
static unsigned *buffers[3], host;
static Handle streams[2];

static int is(const char *name) { return !strcmp(variant, name); }

static ncclComm_t join(const char *name, int blocks) {
    ncclUniqueId id = {0};
    ncclComm_t comm;
    snprintf(id.internal, sizeof id.internal, "%s", name);
    ACCEPTED(ncclCommInitRankConfig(&comm, size, id, rank, blocks ? 0 : &id));
    OK(await_ready(comm));
    return comm;
}

#define REDUCE(from, to, count, comm, stream) ACCEPTED(ncclAllReduce(buffers[from], buffers[to], count, NCCL_INT32, NCCL_SUM, comm, streams[stream]))
#define READ(buffer, stream) OK(cudaMemcpyAsync(&host, buffers[buffer], sizeof host, DEVICE_TO_HOST, streams[stream]))

static int follow(int first, int second) {
    Handle event;
    return cuEventCreate(&event, 0) || cuEventRecord(event, streams[first]) || cuStreamWaitEvent(streams[second], event, 0);
}

static void two_streams(void) {
    ncclComm_t one = join("one", 1), other = is("two_communicators") ? join("other", 1) : one;
    Handle graph, executable;
    if (getenv("CAPTURE")) OK(cuStreamBeginCapture_v2(streams[0], CAPTURE_GLOBAL) || follow(0, 1));
    OK(ncclGroupStart());
    REDUCE(0, 0, 1, one, 0);
    REDUCE(1, 1, 1, other, 1); // second
    OK(ncclGroupEnd());
    OK(cudaMemcpyAsync(buffers[2], buffers[1], sizeof host, DEVICE_TO_DEVICE, streams[0])); // reads
    if (getenv("CAPTURE")) OK(follow(1, 0) || cuStreamEndCapture(streams[0], &graph) || cuGraphInstantiateWithFlags(&executable, graph, 0));
}

static void shared_buffer(void) {
    ncclComm_t comm = join("one", 1);
    OK(ncclGroupStart());
    REDUCE(0, 1, 1, comm, 0); // first
    if (is("two_groups")) OK(ncclGroupEnd() || ncclGroupStart());
    REDUCE(is("same_input") ? 0 : 1, 2, 1, comm, 0); // second
    OK(ncclGroupEnd());
}

static void peers(void) {
    ncclComm_t comm = join("one", 1);
    OK(ncclGroupStart());
    OK(ncclRecv(buffers[0], 1, NCCL_INT32, 1, comm, streams[0])); // receives
    if (is("same")) OK(ncclRecv(buffers[0], 1, NCCL_INT32, 1, comm, streams[0]));
    else OK(ncclSend(buffers[0] + is("beside"), 1, NCCL_INT32, 2, comm, streams[0])); // forwards
    OK(ncclGroupEnd());
}

static void *watch(void *comm) {
    for (int poll = 0; poll < 1000; poll++) await_ready(comm);
    return 0;
}

static void in_progress(void) {
    ncclComm_t comm = join("one", 0);
    pthread_t watchdog;
    for (int step = 0; step < 2; step++) {
        REDUCE(0, 1, 1, comm, 0); // queues
        OK(LAUNCH(fill, streams[0], buffers[2], 1));
        OK(cudaStreamSynchronize(streams[1]));
        if (is("polls")) await_ready(comm); // polls
        if (is("watched")) OK(pthread_create(&watchdog, 0, watch, comm) || pthread_join(watchdog, 0));
        if (is("reads")) READ(1, 0); // reads
        OK(cudaStreamSynchronize(streams[0])); // waits
        await_ready(comm); // polls
    }
}

static void disagree_on(ncclComm_t child) {
    ACCEPTED(ncclAllReduce(buffers[0], buffers[0], 1 + (rank == 1 && !getenv("AGREE")), NCCL_INT32, NCCL_SUM, child, streams[0])); // child
    OK(await_ready(child));
}

static void late_child(void) {
    ncclComm_t comm = join("one", 1), child;
    OK(ncclGroupStart() || ncclGroupStart());
    if (is("split")) OK(ncclCommSplit(comm, rank < 3 ? 0 : NCCL_NO_COLOR, 0, &child, 0));
    if (is("shrink") && rank < 3) OK(ncclCommShrink(comm, (int[]){3}, 1, &child, 0, 0));
    OK(ncclGroupEnd() || ncclGroupEnd());
    if (is("background")) OK(ncclCommSplit(comm, rank / 3, 0, &child, &rank) || await_ready(comm) || await_ready(child));
    if (is("unpolled")) OK(ncclCommSplit(comm, rank / 3, 0, &child, &rank) || await_ready(comm));
    if (rank < 3) disagree_on(child);
}

static void shrinks(void) {
    ncclComm_t comm = join("one", 1), child;
    if (rank != 3) OK(ncclCommShrink(comm, (int[]){3}, 1, &child, 0, is("aborts") ? NCCL_SHRINK_ABORT : 0));
    if (rank != 3) disagree_on(child);
    if (is("two") && rank != 1) {
        OK(ncclCommShrink(comm, (int[]){1}, 1, &child, 0, 0));
        REDUCE(1, 1, 2, child, 0);
    }
    REDUCE(1, 1, 1 + (rank == 2 && is("parent")), comm, 0); // parent
}

static void skips_split(void) {
    ncclComm_t comm = join("one", 1), child;
    REDUCE(0, 0, 1, comm, 0); // before
    if (rank == 1 && is("late"))
        while (getchar() != EOF) continue;
    if (rank == 0 || is("late")) OK(ncclCommSplit(comm, 0, 0, &child, 0)); // splits
    REDUCE(0, 0, 1, comm, 0); // after
}

static void *reduce_alone(void *comm) {
    OK(cudaSetDevice(0));
    REDUCE(0, 0, 1, comm, 0);
    OK(cudaStreamSynchronize(streams[0]));
    return 0;
}

static void order(void) {
    ncclComm_t comms[] = {join("one", 1), join("other", 1)};
    pthread_t thread;
    if (is("group")) OK(ncclGroupStart());
    // Only rank 0 has this one, so the two that the ranks share are not next to each other.
    ncclComm_t own = rank == 0 ? join("own", 1) : 0;
    for (int turn = 0; turn < (is("same") ? (getenv("TURNS") ? atoi(getenv("TURNS")) : 20) : 2); turn++) {
        int which = (turn + (is("same") ? 0 : rank)) % 2;
        if (is("threads")) OK(pthread_create(&thread, 0, reduce_alone, comms[which]) || pthread_join(thread, 0));
        else if (is("pipeline")) OK(ncclSend(buffers[0], 1, NCCL_INT32, !rank, comms[which], streams[0]));
        else if (which == 0) REDUCE(0, 0, 1, comms[0], 0); // one
        else REDUCE(1, 1, 1, comms[1], is("streams")); // other
        if (own && !is("threads") && !is("group")) REDUCE(2, 2, 1, own, 0);
    }
    if (is("group")) OK(ncclGroupEnd());
}

static void closes_early(void) {
    ncclComm_t comm = join("one", 1);
    disagree_on(comm);
    OK(cudaStreamSynchronize(streams[0]) || ncclCommDestroy(comm));
    for (int step = 0; step < 6000; step++) OK(LAUNCH(noise, streams[0]));
}

static void many(void) {
    for (int step = 0; step < 2200; step++) {
        char name[16];
        snprintf(name, sizeof name, "%d", step);
        ncclComm_t comm = join(name, 1);
        REDUCE(0, 0, 1, comm, 0);
        OK(cudaStreamSynchronize(streams[0]) || ncclCommDestroy(comm));
        if (rank == 1) break;
    }
}

static void dies(void) {
    ncclComm_t comm = join("one", 1);
    REDUCE(0, 0, 1, comm, 0); // before
    OK(cudaStreamSynchronize(streams[0]));
    if (rank == 1) raise(SIGKILL);
    REDUCE(0, 0, 1, comm, 0); // after
    OK(cudaStreamSynchronize(streams[0])); // waits
}

int main(int count, char **arguments) {
    static const Way WAYS[] = {
        WAY(two_streams), WAY(shared_buffer), WAY(peers), WAY(in_progress), WAY(late_child), WAY(shrinks),
        WAY(skips_split), WAY(order), WAY(closes_early), WAY(many), WAY(dies), {0},
    };
    rank = atoi(getenv("RANK")), size = atoi(getenv("WORLD_SIZE")), variant = count > 2 ? arguments[2] : "";
    for (int at = 0; at < 3; at++) OK(cudaMalloc(&buffers[at], 2 * sizeof host));
    for (int at = 0; at < 2; at++) streams[at] = new_stream(NON_BLOCKING);
    run_way(WAYS, count, arguments);
}
