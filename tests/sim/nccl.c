// A simulated NCCL, which moves no data. Like NVIDIA's, it pairs the ranks' collectives by their order and checks nothing, holds a
// group's launches back until its end, and has kernels that run until every rank has called their collective.
//
// A communicator that does not block has done its work when a call returns, but says that it is in progress until it has been polled once.
//
// Ranks meet in a file that the unique id names. With SIM_NCCL_ALONE nothing waits, so that they can run one after another.
#include "nccl_api.h"
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STEPS = 4096, RANKS = 64, GROUPED = 64 };

// A step is the creation, a collective or a split.
typedef struct { struct { unsigned arrived, is_complete; } steps[STEPS]; int colors[STEPS][RANKS]; } Board;

typedef struct Communicator {
    char name[192];
    int rank, size, result;
    // What the next poll gives, and what all later ones give.
    int state, late_error;
    unsigned step;
    Board *board;
    Handle module, kernel;
} Communicator;

typedef struct { Communicator *comm; Handle stream; const unsigned *flag; } Launch;

// A split or a shrink. A shrink has its name, size and rank from the start.
typedef struct { Communicator *parent, **made; unsigned step; const unsigned *flag; char name[256]; int size, rank, result; } Child;

static _Thread_local Launch group[GROUPED];
static _Thread_local Child children[GROUPED], background;
static _Thread_local int depth, grouped, child_count;

// Returns the flag that is set when all ranks have come this far.
static const unsigned *arrive(Communicator *comm) {
    if (getenv("SIM_NCCL_ALONE")) return &comm->board->steps[0].is_complete;
    if (comm->step == STEPS) abort();
    __auto_type step = &comm->board->steps[comm->step++];
    if (__atomic_add_fetch(&step->arrived, 1, __ATOMIC_ACQ_REL) == (unsigned)comm->size) __atomic_store_n(&step->is_complete, 1, __ATOMIC_RELEASE);
    return &step->is_complete;
}

static void await(const unsigned *flag) {
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) usleep(1000);
}

// It needs a current context.
static const unsigned *join(ncclComm_t *made, const char *name, int size, int rank) {
    Communicator *comm = *made = calloc(1, sizeof *comm);
    bool is_alone = getenv("SIM_NCCL_ALONE");
    snprintf(comm->name, sizeof comm->name, "%s", name);
    comm->rank = rank, comm->size = size;
    int file = is_alone ? -1 : open(name, O_RDWR | O_CREAT, 0600);
    if (!is_alone && (size > RANKS || ftruncate(file, sizeof(Board)))) abort();
    comm->board = mmap(0, sizeof(Board), PROT_READ | PROT_WRITE, is_alone ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    close(file);
    comm->board->steps[0].is_complete |= is_alone;
    if (cuMemHostRegister_v2(comm->board, sizeof comm->board->steps, 0)) abort();
    if (cuModuleLoadData(&comm->module, ".entry ncclDevKernel(.param .u64 flag)")) abort();
    if (cuModuleGetFunction(&comm->kernel, comm->module, "ncclDevKernel")) abort();
    return arrive(comm);
}

int ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank, void *config) {
    await(join(made, id.internal, size, rank));
    return (*made)->state = (*made)->result = config ? NCCL_IN_PROGRESS : 0;
}

int ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank) { return ncclCommInitRankConfig(made, size, id, rank, 0); }

int ncclCommInitRankScalable(ncclComm_t *made, int size, int rank, int id_count, ncclUniqueId *ids, void *config) {
    return id_count < 1 ? NCCL_INVALID_ARGUMENT : ncclCommInitRankConfig(made, size, ids[0], rank, config);
}

int ncclCommInitAll(ncclComm_t *made, int size, const int *devices) {
    char name[32];
    (void)devices;
    snprintf(name, sizeof name, "communicator-%d", getpid());
    for (int rank = 0; rank < size; rank++) join(&made[rank], name, size, rank);
    return 0;
}

// The ranks keep their order, whatever their keys. Returns the flag that is set when the child has all its ranks.
static const unsigned *begin_child(Child *child) {
    if (child->flag) {
        const int *colors = child->parent->board->colors[child->step], color = colors[child->parent->rank];
        await(child->flag);
        if (color == NCCL_NO_COLOR) return child->flag;
        for (int other = 0; other < child->parent->size; other++)
            if (colors[other] == color) child->size++, child->rank += other < child->parent->rank;
    }
    const unsigned *flag = join(child->made, child->name, child->size, child->rank);
    (*child->made)->result = child->result;
    return flag;
}

// As in NVIDIA's, the handle is null until the end of the group, or until the parent of a child that does not block is ready.
static int add_child(Child child) {
    *child.made = 0;
    if (child.result) return background = child, child.parent->state = NCCL_IN_PROGRESS, 0;
    if (child_count == GROUPED) abort();
    ncclGroupStart();
    children[child_count++] = child;
    return ncclGroupEnd();
}

int ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *made, void *config) {
    Child child = {.parent = parent, .made = made, .step = parent->step, .result = config ? NCCL_IN_PROGRESS : 0};
    (void)key;
    snprintf(child.name, sizeof child.name, "%s.%u.%d", parent->name, parent->step, color);
    parent->board->colors[parent->step][parent->rank] = color;
    child.flag = arrive(parent);
    return add_child(child);
}

int ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *made, void *config, int flags) {
    Child child = {.parent = parent, .made = made, .size = parent->size - count, .rank = parent->rank};
    unsigned long long mask = 0;
    (void)config, (void)flags;
    for (int at = 0; at < count; at++) mask |= 1ull << excluded[at], child.rank -= excluded[at] < parent->rank;
    snprintf(child.name, sizeof child.name, "%s-%llx", parent->name, mask);
    return add_child(child);
}

// With SIM_NCCL_LATE_ERROR, a communicator fails once it has been given a collective.
int ncclCommGetAsyncError(ncclComm_t comm, int *state) {
    *state = comm->state ? comm->state : comm->late_error;
    comm->state = 0;
    if (background.parent == comm) await(begin_child(&background)), background.parent = 0;
    return 0;
}

// Its kernels may still be running, so their flags stay mapped.
int ncclCommAbort(ncclComm_t comm) {
    free(comm);
    return 0;
}

int ncclCommDestroy(ncclComm_t comm) { return cuMemHostUnregister(comm->board) || cuModuleUnload(comm->module) || ncclCommAbort(comm); }
int ncclCommCount(ncclComm_t comm, int *size) { return *size = comm->size, 0; }
int ncclCommUserRank(ncclComm_t comm, int *rank) { return *rank = comm->rank, 0; }
int ncclGroupStart(void) { return depth++, 0; }

static void order(Handle first, Handle second) {
    Handle event;
    if (first == second) return;
    if (cuEventCreate(&event, 0) || cuEventRecord(event, first) || cuStreamWaitEvent(second, event, 0) || cuEventDestroy_v2(event)) abort();
}

// A communicator's kernels run on the first stream that the group has given it. That waits for the others, and they wait for it.
static Handle first_stream(const Launch *launch) {
    const Launch *first = group;
    while (first->comm != launch->comm) first++;
    return first->stream;
}

int ncclGroupEnd(void) {
    const unsigned *flags[GROUPED];
    int result = 0;
    if (--depth > 0) return 0;
    for (int at = 0; at < child_count; at++) flags[at] = begin_child(&children[at]);
    while (child_count > 0) await(flags[--child_count]);
    for (Launch *launch = group; launch < group + grouped; launch++) order(launch->stream, first_stream(launch));
    for (Launch *launch = group; launch < group + grouped; launch++) {
        Communicator *comm = launch->comm;
        result = cuLaunchKernel(comm->kernel, 1, 1, 1, 1, 1, 1, 0, first_stream(launch), (void *[]){&launch->flag}, 0) ? 1 : comm->result;
        comm->state = comm->result;
        if (getenv("SIM_NCCL_LATE_ERROR")) comm->late_error = NCCL_REMOTE_ERROR;
    }
    for (Launch *launch = group; launch < group + grouped; launch++) order(first_stream(launch), launch->stream);
    grouped = 0;
    return result;
}

static int queue(Communicator *comm, Handle stream, const unsigned *flag) {
    if (grouped == GROUPED) abort();
    ncclGroupStart();
    group[grouped++] = (Launch){comm, stream, flag};
    return ncclGroupEnd();
}

static int collective(size_t count, int root, Communicator *comm, Handle stream) {
    return root < 0 || root >= comm->size ? NCCL_INVALID_ARGUMENT : count ? queue(comm, stream, arrive(comm)) : 0;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

int ncclAllReduce(const void *sent, void *received, size_t count, int type, int reduction, ncclComm_t comm, Handle stream) {
    return collective(count, 0, comm, stream);
}

int ncclReduce(const void *sent, void *received, size_t count, int type, int reduction, int root, ncclComm_t comm, Handle stream) {
    return collective(count, root, comm, stream);
}

int ncclBroadcast(const void *sent, void *received, size_t count, int type, int root, ncclComm_t comm, Handle stream) {
    return collective(count, root, comm, stream);
}

int ncclBcast(void *buffer, size_t count, int type, int root, ncclComm_t comm, Handle stream) { return collective(count, root, comm, stream); }

int ncclAllGather(const void *sent, void *received, size_t count, int type, ncclComm_t comm, Handle stream) {
    return collective(count, 0, comm, stream);
}

// These two wait for nobody.
int ncclSend(const void *sent, size_t count, int type, int peer, ncclComm_t comm, Handle stream) {
    return queue(comm, stream, &comm->board->steps[0].is_complete);
}

int ncclRecv(void *received, size_t count, int type, int peer, ncclComm_t comm, Handle stream) {
    return queue(comm, stream, &comm->board->steps[0].is_complete);
}
