// The part of NCCL that the simulator has, with NCCL's own signatures.
#pragma once
#include "cuda_api.h"

typedef struct { char internal[128]; } ncclUniqueId;
typedef struct Communicator *ncclComm_t;

enum { NCCL_INT32 = 2, NCCL_FLOAT32 = 7 };
enum { NCCL_SUM = 0, NCCL_MAX = 2 };
enum { NCCL_INVALID_ARGUMENT = 4, NCCL_REMOTE_ERROR = 6, NCCL_IN_PROGRESS = 7, NCCL_NO_COLOR = -1, NCCL_SHRINK_ABORT = 1 };

int ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank);
// With any `config`, the communicator does not block.
int ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank, void *config);
int ncclCommInitRankScalable(ncclComm_t *made, int size, int rank, int id_count, ncclUniqueId *ids, void *config);
int ncclCommInitAll(ncclComm_t *made, int size, const int *devices);
int ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *made, void *config);
int ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *made, void *config, int flags);
int ncclCommGetAsyncError(ncclComm_t comm, int *state);
int ncclCommDestroy(ncclComm_t comm), ncclCommAbort(ncclComm_t comm);
int ncclCommCount(ncclComm_t comm, int *size), ncclCommUserRank(ncclComm_t comm, int *rank);
int ncclGroupStart(void), ncclGroupEnd(void);
int ncclAllReduce(const void *sent, void *received, size_t count, int type, int reduction, ncclComm_t comm, Handle stream);
int ncclReduce(const void *sent, void *received, size_t count, int type, int reduction, int root, ncclComm_t comm, Handle stream);
int ncclBroadcast(const void *sent, void *received, size_t count, int type, int root, ncclComm_t comm, Handle stream);
int ncclBcast(void *buffer, size_t count, int type, int root, ncclComm_t comm, Handle stream);
int ncclAllGather(const void *sent, void *received, size_t count, int type, ncclComm_t comm, Handle stream);
int ncclSend(const void *sent, size_t count, int type, int peer, ncclComm_t comm, Handle stream);
int ncclRecv(void *received, size_t count, int type, int peer, ncclComm_t comm, Handle stream);
