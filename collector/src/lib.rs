//! The collector: everything that happens outside the traced program.
//!
//! Dependencies run `cli → live → report → analysis → rules → model → event`, and `ingest`, `symbols`, `core_dump`
//! and `trace` each turn something outside into events. `docs/architecture.md` has the map.
//!
//! The `cutrace` command is the supported interface, and [`main`] is all that this library exports.

#![deny(unsafe_code)]

mod analysis;
mod cli;
mod core_dump;
mod event;
mod frameworks;
mod ingest;
mod live;
mod model;
#[expect(unsafe_code)]
mod os;
mod report;
mod rules;
mod symbols;
mod text;
mod trace;

pub fn main() -> ! {
    os::serve_if_helper();
    os::launch::exit(cli::main())
}
