// Usage: scribbles-at-random SEED. Makes calls, and now and then changes a word of the memory that it shares with cutrace.
#include "../support.h"

int main(int count, char **arguments) {
    unsigned long starts[2], end, found = 0;
    char line[512];
    CHECK(count == 2);
    srand(atoi(arguments[1]));
    enter_primary_context();
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:cutrace") && found < 2) found += sscanf(line, "%lx-%lx", &starts[found], &end) == 2;
    CHECK(found == 2);
    for (int round = 1; round <= 2000; round++) {
        Address buffer;
        OK(cuMemAlloc_v2(&buffer, 100) || cuMemFree_v2(buffer));
        // These words hold the positions, the flags, and the records so far.
        if (round % 20 == 0) ((long *)starts[rand() % 2])[rand() % (rand() % 4 ? 19 * round : 200)] = (long)rand() << rand() % 34;
    }
}
