// Tensor maps, in the layout that NVIDIA's driver gives them.
#include "driver.h"
#include <string.h>

int cuTensorMapEncodeTiled(void *map, int type, unsigned rank, void *address, const Address *sizes, const Address *strides,
                           const unsigned *box, const unsigned *steps, int interleave, int swizzle, int promotion, int fill) {
    (void)swizzle, (void)promotion, (void)fill;
    CALL(true);
    REQUIRE(type <= 9 && rank >= 1 && rank <= 5 && (Address)address % 16 == 0, INVALID_VALUE);
    // The hardware has another type before float64 and bfloat16.
    unsigned words[32] = {(Address)address, (Address)address >> 32, (rank - 1) << 4 | (type + (type >= 8)) << 7 | interleave << 11};
    for (unsigned axis = 0; axis < rank; axis++) {
        if (axis) words[2 + axis] = strides[axis - 1] >> 4, words[7] |= strides[axis - 1] >> 36 << 4 * (axis - 1);
        words[8 + axis] = sizes[axis] - 1;
        words[13] |= (steps[axis] - 1) << 3 * axis;
        ((unsigned char *)words)[55 + axis] = box[axis] - 1;
    }
    memcpy(map, words, sizeof words);
    return 0;
}
