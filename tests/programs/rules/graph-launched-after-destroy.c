// An executable graph outlives its graph, but not its own destruction. Its memory comes back on each launch.
// RULE: use-after-destroy
#include "../support.h"

int main(void) {
    Handle stream, graph, exec;
    Address result;
    enter_primary_context();
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuMemAllocAsync(&result, 4096, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    for (int round = 0; round < 3; round++) {
        OK(cuGraphLaunch(exec, stream));
        OK(cuMemsetD8Async(result, 0, 4096, stream));
        OK(cuMemFreeAsync(result, stream));
    }
    OK(cuStreamSynchronize(stream));
    OK(cuGraphExecDestroy(exec));
#ifndef FIXED
    cuGraphLaunch(exec, stream); // BUG
#endif
    OK(cuStreamDestroy_v2(stream));
}
