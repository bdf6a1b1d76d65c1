// Links a driver function that is newer than the table of calls, and calls it if there is an argument.
#include "../support.h"

int cuFutureSum(double *, int, int, int, int, int, int, double, double);

int main(int count, char **arguments __attribute__((unused))) {
    double sum = 0;
    OK(cuInit(0));
    if (count > 1) CHECK(!cuFutureSum(&sum, 1, 2, 4, 8, 16, 32, 0.5, 0.25) && sum == 63.75);
}
