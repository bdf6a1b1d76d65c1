// Fills its thread's ring with garbage.
#include "../support.h"

int main(void) {
    enter_primary_context();
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    unsigned long start, end;
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:cutrace") && sscanf(line, "%lx-%lx", &start, &end) == 2 && end - start > MIB)
            memset((void *)start, 0xa5, end - start);
}
