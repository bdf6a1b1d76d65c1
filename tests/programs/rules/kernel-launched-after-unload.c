// A kernel is launched after its module was unloaded.
// RULE: use-after-destroy
#include "../support.h"

int main(void) {
    enter_primary_context();
    Handle module, fill = load_kernel(&module, "fill");
    Address buffer;
    unsigned value = 7;
    OK(cuMemAlloc_v2(&buffer, 4));
    OK(cuModuleUnload(module));
#ifdef FIXED
    fill = load_kernel(&module, "fill");
#endif
    cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&buffer, &value}, 0); // BUG
    OK(cuMemFree_v2(buffer));
}
