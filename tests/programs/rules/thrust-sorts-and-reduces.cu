// Thrust passes end pointers, unused members and short-lived temporary buffers to its kernels.
#include "../cuda_support.cuh"
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/functional.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

int main() {
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    // The sizes fill their allocations exactly, so that one buffer's end is often another's start.
    for (int count : {128, 1 << 15, 1024}) {
        thrust::device_vector<int> keys(count);
        {
            thrust::device_vector<int> descending(count);
            thrust::sequence(descending.begin(), descending.end(), count - 1, -1);
            keys = descending;
        }
        thrust::sort(thrust::cuda::par_nosync.on(stream), keys.begin(), keys.end());
        CHECK(keys[0] == 0);
        keys.resize(2 * count);
        CHECK(thrust::reduce(keys.begin(), keys.end()) == count / 2 * (count - 1));
    }
    OK(cudaStreamDestroy(stream));
}
