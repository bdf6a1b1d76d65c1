// The kernels of `--values`. They run the device's own code, with a few threads in each block, and the blocks in reverse.
#include "../../shim/device/scan.h"
#include "driver.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIMULATED_THREADS = 3 };

static bool scan(const void *parameters, int device) {
    const Header *header = parameters;
    const Operand *operands = (const Operand *)(header + 1);
    if (getenv("SIM_SHOW_SCANS")) printf("%u ", header->count);
    for (uint32_t block = header->count ? operands[header->count - 1].end_block : 0; block--;) {
        Share share = share_of(header, operands, block);
        const Operand *operand = &operands[share.index];
        Tally tally = {0};
        if (!is_freed(header, operand)) {
            if (!touch(operand->address, 1, device) || !touch(operand->address + operand->bytes - 1, 1, device)) return true;
            for (uint32_t thread = 0; thread < SIMULATED_THREADS; thread++)
                merge(&tally, tally_share(operand, share.block * SIMULATED_THREADS + thread, share.blocks * SIMULATED_THREADS));
        }
        finish_block(header, operand, share, tally);
    }
    return true;
}

Kernel *find_scan(const char *name, unsigned short *parameter_bytes) {
    bool is_small = !strcmp(name, "cutrace_scan_small");
    *parameter_bytes = is_small ? sizeof(SmallScan) : sizeof(LargeScan);
    return is_small || !strcmp(name, "cutrace_scan_large") ? scan : 0;
}
