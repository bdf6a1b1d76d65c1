// A simulated NCCL, which moves no data. Like NVIDIA's, it pairs the ranks' collectives by their order and checks nothing, holds a
// group's launches back until its end, and has kernels that run until every rank has called their collective.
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
    unsigned step;
    Board *board;
    Handle module, kernel;
} Communicator;

typedef struct { Communicator *comm; Handle stream; const unsigned *flag; } Launch;

static _Thread_local Launch group[GROUPED];
static _Thread_local int depth, grouped;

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
    return (*made)->result = config ? NCCL_IN_PROGRESS : 0;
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

// The ranks keep their order, whatever their keys.
int ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *made, void *config) {
    char name[256];
    int *colors = parent->board->colors[parent->step], size = 0, rank = 0;
    (void)key, (void)config;
    snprintf(name, sizeof name, "%s.%u.%d", parent->name, parent->step, color);
    colors[parent->rank] = color;
    await(arrive(parent));
    for (int other = 0; other < parent->size; other++)
        if (colors[other] == color) size++, rank += other < parent->rank;
    *made = 0;
    if (color != NCCL_NO_COLOR) await(join(made, name, size, rank));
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

int ncclGroupEnd(void) {
    int result = 0;
    for (Launch *launch = group; depth == 1 && grouped > 0; launch++, grouped--)
        result = cuLaunchKernel(launch->comm->kernel, 1, 1, 1, 1, 1, 1, 0, launch->stream, (void *[]){&launch->flag}, 0) ? 1 : launch->comm->result;
    depth--;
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
