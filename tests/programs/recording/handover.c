// Threads use and free what other threads allocated, on a driver that reuses addresses at once.
#include "../support.h"
#include <pthread.h>

#ifndef ROUNDS
#define ROUNDS 2000
#endif
enum { THREADS = 8 };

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
    for (int round = 0; round < ROUNDS; round++) {
        Parcel *parcel = malloc(sizeof *parcel);
        OK(cudaMalloc(&parcel->buffer, 64));
        OK(cudaEventCreate(&parcel->event));
        consume(__atomic_exchange_n(&mailbox, parcel, __ATOMIC_ACQ_REL));
    }
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++) OK(pthread_create(threads + at, 0, work, 0));
    for (int at = 0; at < THREADS; at++) OK(pthread_join(threads[at], 0));
    consume(mailbox);
}
