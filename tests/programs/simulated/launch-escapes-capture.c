// One step of a captured computation goes to the default stream, so it runs once and the graph lacks it.
// RULE: capture-violation
// PRINTS: 1
// FIXED PRINTS: 20
#include "../kernels.h"

int main(void) {
    unsigned *input = device_word(1), *hidden = device_word(0), *output = device_word(0), next = 20;
    Handle stream = new_stream(NON_BLOCKING), graph, exec;
#ifdef FIXED
    Handle layer_stream = stream;
#else
    Handle layer_stream = 0;
#endif
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(add, layer_stream, hidden, input)); // BUG
    OK(LAUNCH(add, stream, output, hidden));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cudaMemcpy(input, &next, sizeof next, HOST_TO_DEVICE));
    OK(cudaDeviceSynchronize());
    OK(cuGraphLaunch(exec, stream));
    OK(cudaDeviceSynchronize());
    printf("%u", download(output));
    OK(cuGraphExecDestroy(exec));
    OK(cuGraphDestroy(graph));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(input));
    OK(cudaFree(hidden));
    OK(cudaFree(output));
}
