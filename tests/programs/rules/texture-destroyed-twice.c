// A texture object is destroyed twice.
// RULE: use-after-destroy
#include "../support.h"

int main(void) {
    Resource resource = {0};
    Address texture;
    char sampling[128] = {0};
    enter_primary_context();
    OK(cuArrayCreate_v2(&resource.object, &(ArrayShape){.width = 64, .height = 64, .format = 0x20, .channels = 1}));
    OK(cuTexObjectCreate(&texture, &resource, sampling, 0));
    OK(cuTexObjectDestroy(texture));
#ifdef FIXED
    OK(cuTexObjectCreate(&texture, &resource, sampling, 0));
#endif
    cuTexObjectDestroy(texture); // BUG
    OK(cuArrayDestroy(resource.object));
}
