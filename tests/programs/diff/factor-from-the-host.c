// Computes with two numbers from its command line: one that it uploads, and one that it gives to a kernel.
#include "../scans/floats.h"

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    enter_primary_context();
    float values[4] = {1, 2, 3, atof(argv[1])};
    Address x = device_copy(0, sizeof values), y = DEVICE_FLOATS(0, 0, 0, 0), z = DEVICE_FLOATS(0, 0, 0, 0);
    OK(cuMemcpyHtoD_v2(x, values, sizeof values));
    OK(SCALE(0, y, x, atof(argv[2]), 4));
    OK(SCALE(0, z, y, 2, 4));
    OK(cuMemcpyDtoH_v2(values, z, sizeof values));
}
