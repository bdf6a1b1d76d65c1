// A module has no kernel of this name.
// RULE: api-error
#include "../support.h"

int main(void) {
    Handle module, kernel;
    enter_primary_context();
    OK(cuModuleLoadData(&module, KERNELS));
#ifdef FIXED
    OK(cuModuleGetFunction(&kernel, module, "fill"));
#else
    cuModuleGetFunction(&kernel, module, "fil"); // BUG
#endif
    OK(cuModuleUnload(module));
}
