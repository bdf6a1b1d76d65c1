// Memory from malloc is given to cudaFree. A null pointer is fine.
// RULE: invalid-free
#include "../support.h"

int main(void) {
    char *buffer = malloc(4096);
#ifdef FIXED
    free(buffer);
    buffer = 0;
#endif
    cudaFree(buffer); // BUG
}
