// Does what its arguments say, in order. See `run`. With -DNVTX it needs NVTX's headers.
#include "../scans/floats.h"
#include <pthread.h>
#ifdef NVTX
#include <nvtx3/nvToolsExt.h>
#endif

static Handle context, stream, graph;
// All have two floats. `zeros` and `x` are written at the start.
static Address zeros, x, y;

static void start(void) {
    context = enter_primary_context();
    OK(cuStreamCreate(&stream, 0));
    zeros = DEVICE_FLOATS(0, 0), x = DEVICE_FLOATS(1, 2), y = device_copy(0, 8);
}

static void *run(void *argument) {
    const char *word = argument, *rest = strchr(word, ':') ? strchr(word, ':') + 1 : "";
    static float host[2];
#define IS(name) (strcspn(word, ":") == strlen(name) && !strncmp(word, name, strlen(name)))
#ifdef NVTX
    static nvtxRangeId_t started;
    if (IS("push")) return nvtxRangePushA(rest), NULL;
    if (IS("pop")) return nvtxRangePop(), NULL;
    if (IS("pop-elsewhere")) return nvtxDomainRangePop(nvtxDomainCreateA("other")), NULL;
    if (IS("start")) return started = nvtxRangeStartA(rest), NULL;
    if (IS("end")) return nvtxRangeEnd(started), NULL;
#endif
    if (!context) start();
    OK(cuCtxSetCurrent(context));
    if (IS("[")) OK(cudaProfilerStart());
    else if (IS("]")) OK(cudaProfilerStop());
    else if (IS("overrun")) OK(SCALE(stream, y, x, 2, 3));
    else if (IS("y=2x")) OK(SCALE(stream, y, x, 2, 2));
    else if (IS("x=2x")) OK(SCALE(stream, x, x, 2, 2));
    else if (IS("x=2y")) OK(SCALE(stream, x, y, 2, 2));
    else if (IS("y=0/0")) OK(DIVIDE(stream, y, zeros, zeros, 2));
    else if (IS("x=0/0")) OK(DIVIDE(stream, x, zeros, zeros, 2));
    else if (IS("x=0")) OK(cuMemsetD8_v2(x, 0, 8));
    else if (IS("x=x/x")) OK(DIVIDE(stream, x, x, x, 2));
    else if (IS("y=x/x")) OK(DIVIDE(stream, y, x, x, 2));
    else if (IS("upload")) OK(cuMemcpyHtoD_v2(x, (float[]){strtof(rest, 0), 1}, 8));
    else if (IS("get-x")) OK(cuMemcpyDtoH_v2(host, x, 8));
    else if (IS("get-y")) OK(cuMemcpyDtoH_v2(host, y, 8));
    else if (IS("new-y")) y = device_copy(0, 8);
    else if (IS("null-y")) y = 0;
    else if (IS("wait")) cuCtxSynchronize();
    else if (IS("replay")) OK(cuGraphLaunch(graph, stream));
    else if (IS("capture")) {
        Handle captured;
        OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
        run((void *)rest);
        OK(cuStreamEndCapture(stream, &captured));
        OK(cuGraphInstantiateWithFlags(&graph, captured, 0));
    } else if (IS("thread")) {
        pthread_t thread;
        OK(pthread_create(&thread, 0, run, (void *)rest));
        OK(pthread_join(thread, 0));
    } else exit(98);
    return NULL;
}

int main(int count, char **arguments) {
    for (int at = 1; at < count; at++) run(arguments[at]);
    cuCtxSynchronize();
}
