// Exits with the number of processes that run the program which is named.
#include "support.h"
#include <tlhelp32.h>

int main(int count, char **arguments) {
    CHECK(count == 2);
    HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    PROCESSENTRY32 entry = {.dwSize = sizeof entry};
    int found = 0;
    for (BOOL more = Process32First(all, &entry); more; more = Process32Next(all, &entry)) found += !strcmp(entry.szExeFile, arguments[1]);
    return found;
}
