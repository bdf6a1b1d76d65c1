// One row has no elements, so its mean is 0 / 0. A later kernel passes that on to the host.
// RULE: non-finite
// NEEDS: --values
// NOT ON WINDOWS: it has no --values
#include "../scans/floats.h"

#ifdef FIXED
enum { LEAST_LENGTH = 1 };
#else
enum { LEAST_LENGTH = 0 };
#endif

int main(void) {
    float host[3];
    enter_primary_context();
    Address sums = DEVICE_FLOATS(6, 0, 4), lengths = DEVICE_FLOATS(3, LEAST_LENGTH, 2), means = device_copy(0, sizeof host);
    OK(DIVIDE(0, means, sums, lengths, 3)); // BUG
    OK(SCALE(0, sums, means, 2, 3));
    OK(cuMemcpyDtoH_v2(host, sums, sizeof host));
    OK(cuMemFree_v2(sums));
    OK(cuMemFree_v2(lengths));
    OK(cuMemFree_v2(means));
}
