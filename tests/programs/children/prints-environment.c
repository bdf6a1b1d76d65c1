// Prints its arguments and its environment, finds the auxiliary vector behind that as Go does, and frees twice.
#include "../support.h"
#include <sys/auxv.h>

int main(int count, char **arguments) {
    for (int at = 1; at < count; at++) puts(arguments[at]);
    char **entry = arguments + count + 1;
    for (; *entry; entry++) puts(*entry);
    unsigned long *auxiliary = (unsigned long *)(entry + 1);
    for (; *auxiliary != AT_PAGESZ; auxiliary += 2) CHECK(*auxiliary != AT_NULL);
    CHECK(auxiliary[1] == getauxval(AT_PAGESZ));

    Address memory;
    enter_primary_context();
    OK(cuMemAlloc_v2(&memory, 64));
    OK(cuMemFree_v2(memory));
    cuMemFree_v2(memory);
}
