//! The collector: everything that happens outside the traced program.
//!
//! Dependencies run `report → rules → model → event ← ingest`. `docs/architecture.md` has the map. The `cutrace`
//! command is the supported interface, and [`cli::main`] is all that this library exports.

#![deny(unsafe_code)]

mod analysis;
pub mod cli;
mod core_dump;
mod event;
mod ingest;
mod launched;
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
mod linux;
mod model;
mod progress;
mod report;
mod rules;
mod server;
mod session;
mod settings;
mod symbols;
mod text;
mod trace;
mod viewer;
#[cfg(windows)]
#[expect(unsafe_code)]
mod windows;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(windows)]
use windows as os;
