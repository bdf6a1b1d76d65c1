// What becomes of a NaN or of a bad index. The argument names one way.
#include "floats.h"

int main(int count, char **arguments) {
    float host[2];
    CHECK(count == 2);
    enter_primary_context();
    Address x = DEVICE_FLOATS(0, 2), y = device_copy(0, sizeof host);
    if (!strcmp(arguments[1], "nothing")) return 0;
    if (!strcmp(arguments[1], "index")) {
        OK(LOOK_UP(0, y, x, device_copy((int[]){1, 0}, 8), 2, 2));
        OK(LOOK_UP(0, y, x, device_copy((int[]){1, 611}, 8), 2, 2));
        return !cuCtxSynchronize();
    }
    for (int step = 0; step < 50; step++) {
        OK(SCALE(0, y, x, 1, 2));
        OK(DIVIDE(0, y, x, x, 2));
        OK(cuMemcpyDtoH_v2(host, y + (strcmp(arguments[1], "unused") ? 0 : 4), 4));
    }
    getchar();
}
