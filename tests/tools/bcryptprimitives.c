// Wine 8 lacks this library, without which no Rust program starts.
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(void *bytes, ULONG count);

BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return SystemFunction036(bytes, count); }
