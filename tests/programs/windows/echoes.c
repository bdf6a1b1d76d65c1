// Prints its command line and a line of its input, shows that a call keeps the last error, and exits with 70,000.
#include "support.h"

int main(void) {
    char text[1000];
    WideCharToMultiByte(CP_UTF8, 0, GetCommandLineW(), -1, text, sizeof text, 0, 0);
    printf("%s|", text);
    printf("%s", fgets(text, sizeof text, stdin));
    SetLastError(1234);
    OK(cuInit(0));
    OK(cuStreamQuery(0));
    CHECK(GetLastError() == 1234);
    return 70000;
}
