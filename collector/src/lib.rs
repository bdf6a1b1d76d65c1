//! The collector: everything that happens outside the traced program.
//!
//! Dependencies run `report → rules → model → event ← ingest`. `docs/architecture.md` has the map. The `cutrace`
//! command is the supported interface, and [`cli::main`] is all that this library exports.

mod analysis;
pub mod cli;
mod core_dump;
mod event;
mod ingest;
mod linux;
mod model;
mod progress;
mod report;
mod rules;
mod session;
mod settings;
mod symbols;
mod text;
mod trace;
mod viewer;

use linux as os;
