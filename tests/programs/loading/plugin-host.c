// Calls `work` in each library that it is given, loaded with RTLD_LOCAL.
#include "../support.h"
#include <dlfcn.h>

int main(int count, char **paths) {
    for (int at = 1; at < count; at++) {
        void *plugin = dlopen(paths[at], RTLD_LAZY | RTLD_LOCAL);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "work"))();
    }
}
