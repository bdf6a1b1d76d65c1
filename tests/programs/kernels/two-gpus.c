// An unchecked kernel on GPU 0 waits for another thread's launch on GPU 1, as NCCL's do. That comes while the first checked
// launch on GPU 0 is being set up, which under SIM_LAZY_LOADING waits for the whole context.
#include "../support.h"
#include <pthread.h>
#include <semaphore.h>

static sem_t is_waiting;
static unsigned *flag;
static Handle contexts[2], fills[2];

static void fill(int device, void *word) {
    OK(cuLaunchKernel(fills[device], 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&word, &(unsigned){1}}, 0));
    OK(cuCtxSynchronize());
}

// The simulated device runs this only once the host waits for it.
static void announce(void *unused) { (void)unused, sem_post(&is_waiting); }

static void *on_second_gpu(void *unused) {
    OK(cuCtxSetCurrent(contexts[1]));
    OK(sem_wait(&is_waiting));
    fill(1, flag);
    return unused;
}

int main(void) {
    Handle module, collective;
    Address word;
    pthread_t thread;
    OK(cuInit(0));
    for (int device = 1; device >= 0; device--) {
        OK(cuDevicePrimaryCtxRetain(&contexts[device], device));
        OK(cuCtxSetCurrent(contexts[device]));
        fills[device] = load_kernel(&module, "fill");
    }
    OK(cuModuleLoadData(&module, ".entry ncclDevKernel(.param .u64 flag)"));
    OK(cuModuleGetFunction(&collective, module, "ncclDevKernel"));
    OK(cuMemAlloc_v2(&word, 4));
    OK(cuMemHostAlloc((void **)&flag, 4, 3));
    *flag = 0;
    OK(sem_init(&is_waiting, 0, 0));
    OK(pthread_create(&thread, 0, on_second_gpu, 0));
    OK(cuLaunchHostFunc(0, announce, 0));
    OK(cuLaunchKernel(collective, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&flag}, 0));
    fill(0, (void *)word);
    return pthread_join(thread, 0);
}
