// The host takes four times as long to decode a batch as the GPU to use it. The fix decodes faster.
// RULE: idle-device
// NEEDS: --gpu
// THEN: stats
#include "stopwatch.cuh"

int main() {
    time_steps(150, [] {
#ifdef FIXED
        work_on_host(1000);
#else
        work_on_host(8000);
#endif
        work<<<1, 1>>>(2000); // BUG
    });
}
