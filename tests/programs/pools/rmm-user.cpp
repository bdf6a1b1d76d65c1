// Uses the stand-in for RMM. The argument names the resource, and a second one adds a mistake.
#include "rmm.h"

static rmm::resource resource_called(const char *name) {
#if VERSION >= 2606
    if (!strcmp(name, "arena")) {
        auto arena = new rmm::mr::detail::arena_memory_resource_impl;
        return {[=](size_t size) { return arena->allocate({}, size, 256); },
                [=](void *start, size_t size) { arena->deallocate({}, start, size, 256); }};
    }
#endif
    return strcmp(name, "plain") ? rmm::pool_resource() : rmm::plain_resource();
}

int main(int count, char **arguments) {
    const char *mistake = count > 2 ? arguments[2] : "";
    const rmm::resource resource = resource_called(arguments[1]);
    rmm::device_buffer empty(0, 0, resource);
    void *address = rmm::device_buffer(4004, (Handle)1, resource).data;
    if (!strcmp(mistake, "use-after-free")) OK(cudaMemset(address, 0, 4));

    // A pool gives the same bytes to this request, which has no buffer around it.
    void *temporary = resource.allocate(1000);
    OK(poke(temporary, 0, 0));
    OK(cudaDeviceSynchronize());
    resource.deallocate(temporary, 1000);

    try {
        while (!strcmp(mistake, "out-of-memory")) new rmm::device_buffer(300 << 10, 0, resource);
    } catch (rmm::out_of_memory &) {
        return 1;
    }
    return 0;
}
