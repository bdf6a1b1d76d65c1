// Waits for a line, and then makes more calls than a ring holds.
#include "../support.h"

int main(void) {
    enter_primary_context();
    puts("ready");
    fflush(stdout);
    getchar();
    for (int count = 0; count < 100000; count++) {
        Address buffer;
        OK(cuMemAlloc_v2(&buffer, 100));
        OK(cuMemFree_v2(buffer));
    }
    puts("done");
}
