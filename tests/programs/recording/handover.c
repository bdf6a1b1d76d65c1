// Threads use and free what other threads allocated, on a driver that reuses addresses at once.
// Usage: handover THREADS ROUNDS
#include "../support.h"
#include <pthread.h>

static int rounds;
typedef struct { char *buffer; Handle event; } Parcel;
static Parcel *mailbox;

static void consume(Parcel *parcel) {
    if (!parcel) return;
    OK(cudaMemset(parcel->buffer, 0, 64));
    OK(cudaEventDestroy(parcel->event));
    OK(cudaFree(parcel->buffer));
    free(parcel);
}

static void *work(void *unused) {
    for (int round = 0; round < rounds; round++) {
        Parcel *parcel = malloc(sizeof *parcel);
        OK(cudaMalloc(&parcel->buffer, 64));
        OK(cudaEventCreate(&parcel->event));
        consume(__atomic_exchange_n(&mailbox, parcel, __ATOMIC_ACQ_REL));
    }
    return unused;
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    int wanted = atoi(arguments[1]);
    pthread_t threads[wanted];
    rounds = atoi(arguments[2]);
    for (int at = 0; at < wanted; at++) OK(pthread_create(threads + at, 0, work, 0));
    for (int at = 0; at < wanted; at++) OK(pthread_join(threads[at], 0));
    consume(mailbox);
}
