// A new thread has no current context. Asking whether it has one is fine.
// RULE: no-context
#include "../support.h"
#include <pthread.h>

static void *work(void *context) {
    Address buffer;
    int device;
    CHECK(context && cuCtxGetDevice(&device) == INVALID_CONTEXT);
#ifdef FIXED
    OK(cuCtxSetCurrent(context));
#endif
    int status = cuMemAlloc_v2(&buffer, 4096); // BUG
    if (status == 0) OK(cuMemFree_v2(buffer));
    return 0;
}

int main(void) {
    pthread_t worker;
    OK(pthread_create(&worker, 0, work, enter_primary_context()));
    OK(pthread_join(worker, 0));
}
