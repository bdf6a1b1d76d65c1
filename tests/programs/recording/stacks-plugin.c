// Built with two frame sizes, so that the same return address unwinds differently after a dlclose.
void call(void (*function)(void)) {
    char frame[FRAME];
    function();
    __asm__ volatile("" : : "r"(frame) : "memory");
}
