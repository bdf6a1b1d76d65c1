// Makes calls that change nothing.
#include "../support.h"

int main(void) {
    OK(cudaSetDevice(0));
    for (int count = 0, device; count < 3; count++) {
        OK(cudaGetDevice(&device));
        OK(cudaGetLastError());
    }
}
