// A consumer waits for a buffer's event before the producer has recorded it.
// RULE: wait-before-record
#include "../cuda_support.cuh"

__global__ void produce(int *values) { values[threadIdx.x] = 1; }
__global__ void consume(int *values) { values[threadIdx.x] *= 2; }

int main() {
    int *buffers[2];
    cudaStream_t producer, consumer;
    cudaEvent_t filled[2], drained[2];
    OK(cudaStreamCreate(&producer));
    OK(cudaStreamCreate(&consumer));
    for (int slot = 0; slot < 2; slot++) {
        OK(cudaMalloc(&buffers[slot], 400));
        OK(cudaEventCreate(&filled[slot]));
        OK(cudaEventCreate(&drained[slot]));
    }
    for (int step = 0; step < 6; step++) {
        int slot = step % 2;
#ifdef FIXED
        OK(cudaStreamWaitEvent(producer, drained[slot])); // Unrecorded on the first lap, which is legal.
#else
        OK(cudaStreamWaitEvent(consumer, filled[slot])); // BUG
#endif
        produce<<<1, 100, 0, producer>>>(buffers[slot]);
        OK(cudaEventRecord(filled[slot], producer));
#ifdef FIXED
        OK(cudaStreamWaitEvent(consumer, filled[slot]));
#endif
        consume<<<1, 100, 0, consumer>>>(buffers[slot]);
        OK(cudaEventRecord(drained[slot], consumer));
    }
    OK(cudaDeviceSynchronize());
    for (int slot = 0; slot < 2; slot++) {
        OK(cudaFree(buffers[slot]));
        OK(cudaEventDestroy(filled[slot]));
        OK(cudaEventDestroy(drained[slot]));
    }
    OK(cudaStreamDestroy(producer));
    OK(cudaStreamDestroy(consumer));
}
