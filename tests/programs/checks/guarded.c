// One use of guarded memory for each argument.
#include "../ways.h"

int main(int count, char **arguments) {
    char *buffer, *other, *way = arguments[count - 1];
    Handle stream, graph, context;
    OK(cudaMalloc(&buffer, 1000));
    if (is_way(way, "stale")) {
        OK(cudaFree(buffer));
        OK(cudaMalloc(&other, 1000));
        poke(buffer, 0, 0);
        cudaDeviceSynchronize();
    } else if (is_way(way, "before")) {
        OK(poke(buffer, -4, 0));
        OK(cudaDeviceSynchronize());
    } else if (is_way(way, "reset")) {
        OK(cudaDeviceReset());
        CHECK(cuMemRetainAllocationHandle(&(Address){0}, buffer) == INVALID_VALUE);
    } else if (is_way(way, "peer")) {
        OK(cuCtxGetCurrent(&context));
        OK(cudaSetDevice(1));
        OK(cuCtxEnablePeerAccess(context, 0));
        OK(cudaSetDevice(0));
        OK(cudaMalloc(&other, 1000));
        OK(cudaSetDevice(1));
        OK(poke(buffer, 0, 0));
        OK(poke(other, 0, 0));
        OK(cudaDeviceSynchronize());
    } else if (is_way(way, "export")) {
        CHECK(cuIpcGetMemHandle(&(IpcHandle){0}, (Address)buffer) == NOT_SUPPORTED);
    } else if (is_way(way, "capture")) {
        OK(cudaStreamCreate(&stream));
        OK(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
        OK(cudaMalloc(&other, 500));
        OK(poke(other, 0, stream));
        OK(cudaFree(buffer));
        OK(cuStreamEndCapture(stream, &graph));
        size_t nodes;
        OK(cuGraphGetNodes(graph, 0, &nodes));
        CHECK(nodes == 1);
    } else if (is_way(way, "many")) {
        for (int at = 0; at < 9; at++) OK(cudaMalloc(&other, 1000));
        OK(cudaFree(buffer));
        OK(cudaMalloc(&buffer, 1000));
        OK(cudaMallocAsync(&other, 24, 0));
    }
    CHECK(is_way_known);
}
