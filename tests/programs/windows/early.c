// As a DLL, it initializes CUDA while it is being loaded. As a program, it imports that DLL.
#include "support.h"

int work(void);

#ifdef LIBRARY
BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    (void)module, (void)reserved;
    return reason != DLL_PROCESS_ATTACH || !cuInit(0);
}

int work(void) { return cuStreamQuery(0); }
#else
int main(void) { return work(); }
#endif
