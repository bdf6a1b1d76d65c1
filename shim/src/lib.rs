//! The library that is loaded into the traced program. It records facts, and never judges, formats or symbolizes.
//!
//! Every route into a CUDA function ends in [`hook::dispatch`]. A warm call takes no lock, allocates nothing and makes
//! no system call while its ring has room. Only [`checks`] acts on the device, and only when asked to.

mod addresses;
mod backlog;
mod binding;
mod capture;
mod channel;
mod checks;
mod driver;
mod hook;
mod kernels;
mod linux;
mod nvtx;
mod peek;
mod plan;
mod platform;
mod recorder;
mod stack;
mod uploads;
mod variables;

use linux as os;
