// Kernels get end pointers, integers and padding that equal freed addresses, a host pointer that they ignore,
// and a managed table that the host has corrected.
#include "../cuda_support.cuh"
#include <cstring>

struct Padded {
    char used;
    alignas(16) int *values;
};

struct Mirrored {
    int *on_host, *on_device;
};

__global__ void fill_mirrored(Mirrored buffer) { buffer.on_device[threadIdx.x] = 2; }
__global__ void fill_range(int *begin, int *end) {
    if (begin + threadIdx.x < end) begin[threadIdx.x] = 1;
}
__global__ void store_number(int *values, size_t number) { values[0] = number >> 9; }
__global__ void fill_padded(Padded padded) { padded.values[threadIdx.x] = padded.used; }
__global__ void fill_table(int **table) { table[0][threadIdx.x] = 3; }

int main() {
    int host[128], *kept, *neighbour, *result, **table;
    OK(cudaMalloc(&kept, sizeof host));
    OK(cudaMalloc(&neighbour, sizeof host));
    OK(cudaMalloc(&result, sizeof host));
    OK(cudaMallocManaged(&table, sizeof *table));
    OK(cudaMemcpy(table, &neighbour, sizeof neighbour, cudaMemcpyDefault));
    fill_table<<<1, 128>>>(table);
    OK(cudaDeviceSynchronize());
    OK(cudaFree(neighbour));

    // No call shows this store, or that `result` has reached the device.
    table[0] = result;
    fill_table<<<1, 128>>>(table);
    OK(cudaMemcpy(host, result, sizeof host, cudaMemcpyDeviceToHost));
    CHECK(host[127] == 3);

    fill_range<<<1, 256>>>(kept, kept + 128);
    store_number<<<1, 1>>>(kept, (size_t)neighbour);
    store_number<<<1, 1>>>(kept, (size_t)host);
    fill_mirrored<<<1, 128>>>({host, kept});
    Padded padded = {1, kept};
    memcpy((char *)&padded + 8, &neighbour, sizeof neighbour);
    fill_padded<<<1, 128>>>(padded);
    OK(cudaDeviceSynchronize());
    OK(cudaFree(table));
    OK(cudaFree(result));
    OK(cudaFree(kept));
}
