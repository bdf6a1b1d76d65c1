//! The library that is loaded into the traced program. It records facts, and never judges, formats or symbolizes.
//!
//! The modules are layers, and each knows only those below it:
//!
//! | Layer | Job |
//! | --- | --- |
//! | `intercept` | Every way in: exports, `dlsym` and `cuGetProcAddress`, patches, NVTX, start-up and exit |
//! | `hook` | One call's life: before the real function, and after it |
//! | `pools`, `assertions` | The blocks in frameworks' memory pools, and the assertions that fail on the device |
//! | `checks` | The opt-in checks, which alone act on the device |
//! | `capture` | Reads a call's arguments, kernel and uploads, and makes records of them |
//! | `stack` | Native and Python stacks |
//! | `record` | The session with the collector, and each thread's ring |
//! | `cuda` | The driver functions that the shim calls itself |
//! | `os` | What is particular to Linux or Windows |
//! | `arch` | What is particular to the processor |
//!
//! A warm call takes no lock and allocates nothing. It makes no system call while its ring has room and the structs that
//! it is given are on the thread's stack. The functions that it runs lie side by side in the section `.text$hot`, because a
//! framework pushes their pages out of the processor's tables between two calls.

// Unit tests are built without `intercept`, the only user of much of the rest.
#![cfg_attr(test, allow(dead_code, unused_imports, unused_macros))]

mod arch;
mod assertions;
mod capture;
mod checks;
mod cuda;
mod hook;
// Its exports and its constructor would take over the test program.
#[cfg(not(test))]
mod intercept;
mod os;
mod pools;
mod record;
mod stack;
mod xla;
