// NVTX's own headers, in each form: narrow, wide and registered texts, domains, names, and ranges that never end.
#include "../support.h"
#include <nvtx3/nvToolsExt.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    Handle stream;
    char *buffer;
    nvtxRangePushA("whole \"run\"\n\xff");
    OK(cudaStreamCreate(&stream));
    OK(cudaMalloc(&buffer, 100));
    nvtxNameOsThreadA(syscall(SYS_gettid), "trainer");
    // The header that declares this one needs all of CUDA's.
    NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxNameCudaStreamA_impl_fnptr(stream, "uploads");

    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = sizeof attributes, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "iterate");
    nvtxRangePushW(L"st\u00e9p");
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxRangeId_t epoch = nvtxRangeStartA("epoch");
    OK(cudaMemsetAsync(buffer, 0, 100, stream));
    nvtxMarkA("queued");
    nvtxRangePop();
    nvtxDomainRangePop(domain);
    nvtxDomainRangePop(domain);
    nvtxRangeEnd(epoch);
}
