// Gives CUDA and its thread names with control characters, quotes and invalid UTF-8.
#include "../support.h"
#include <sys/prctl.h>

int main(void) {
    Handle module, kernel;
    OK(prctl(PR_SET_NAME, "t\"\n\xff"));
    enter_primary_context();
    OK(cuModuleLoadData(&module, KERNELS));
    CHECK(cuModuleGetFunction(&kernel, module, "\x1b]0;x\a\n\xff") == NOT_FOUND);
}
