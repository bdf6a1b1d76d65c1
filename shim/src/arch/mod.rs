//! What is particular to the processor: assembly, calling conventions and register names.
//!
//! Assembly that has to name a function of a higher layer is a macro here, which `intercept` instantiates. `wire` refuses to
//! compile for any other processor.

#[cfg(target_arch = "aarch64")]
pub mod aarch64;
#[cfg(target_os = "linux")]
pub mod eh_frame;
pub mod frame;
#[cfg(target_os = "linux")]
pub mod local_block;
pub mod unwind_rule;
#[cfg(target_arch = "x86_64")]
pub mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
