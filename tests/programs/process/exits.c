// Usage: exits [exit|_exit]. Frees memory twice and leaves with code 5. Without an argument it does nothing.
#include "../support.h"
#include <unistd.h>

int main(int count, char **arguments) {
    if (count == 1) return 0;
    Address buffer;
    enter_primary_context();
    OK(cuMemAlloc_v2(&buffer, 100));
    OK(cuMemFree_v2(buffer));
    cuMemFree_v2(buffer);
    (strcmp(arguments[1], "exit") ? _exit : exit)(5);
}
