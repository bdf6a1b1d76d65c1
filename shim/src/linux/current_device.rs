//! The export of `cudaGetDevice`, which PyTorch calls ten times for each launch.
//!
//! Only its failures are of interest, and asking twice changes nothing. So it goes straight to the real function, and is
//! repeated through the hook if it fails. A module's first call takes the hook too, since it may start the runtime.

use super::abi::common;
use super::resolve::{ROUTES, Route};
use crate::session::SKIPS_QUERIES;
use std::arch::naked_asm;
use std::mem::offset_of;

const ID: usize = include!(concat!(env!("OUT_DIR"), "/current_device_id.rs"));

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDevice() {
    naked_asm!(
        ".cfi_startproc",
        "cmp byte ptr [rip + {skips_queries}], 0",
        "je 5f",
        // What `resolve::recall` does.
        "mov r10, [rsp]",
        "mov rax, [rip + {routes} + 8 * {id}]",
        "2: test rax, rax",
        "jz 5f",
        "cmp r10, [rax + {start}]",
        "jb 4f",
        "cmp r10, [rax + {end}]",
        "jae 4f",
        "push rdi",
        ".cfi_adjust_cfa_offset 8",
        "call [rax + {target}]",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "test eax, eax",
        "jnz 5f",
        "ret",
        "4: mov rax, [rax + {earlier}]",
        "jmp 2b",
        "5: mov r11d, {id}",
        "jmp {common}",
        ".cfi_endproc",
        id = const ID,
        start = const offset_of!(Route, callers.start),
        end = const offset_of!(Route, callers.end),
        target = const offset_of!(Route, target),
        earlier = const offset_of!(Route, earlier),
        skips_queries = sym SKIPS_QUERIES,
        routes = sym ROUTES,
        common = sym common,
    )
}
