// An error, a warning and a leak, whose size depends on the rank.
#include "../support.h"

static void release(char *buffer) { cudaFree(buffer); }

int main(void) {
    char *buffer, *rank = getenv("OMPI_COMM_WORLD_RANK");
    OK(cudaMalloc(&buffer, 100));
    OK(cudaFree(buffer));
    release(buffer);
    if (!rank || atoi(rank) == 2) cudaSetDevice(7);
    OK(cudaMalloc(&buffer, 500 << (rank ? atoi(rank) : 0)));
}
