// Usage: busy CALLS [SIGNAL]. Makes that many calls, and then raises the signal.
#include "../support.h"
#include <signal.h>

int main(int count, char **arguments) {
    enter_primary_context();
    for (int left = atoi(arguments[1]); left > 0; left--) OK(cuCtxSynchronize());
    if (count > 2) raise(atoi(arguments[2]));
}
