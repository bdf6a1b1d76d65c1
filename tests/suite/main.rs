//! End-to-end tests: the real binary and library, on C programs that run against the simulated driver.

#![cfg(target_os = "linux")]

mod assertions;
mod bad_input;
mod checks;
mod children;
mod collectives;
mod collector;
mod communicators;
mod completeness;
mod consequences;
mod crashes;
mod deferral;
mod diff;
mod endurance;
mod gpu;
mod hangs;
mod harmless;
mod hazards;
mod imports;
mod interruptions;
mod keep;
mod kernels;
mod lab;
mod launcher;
mod loading;
mod newer_cuda;
mod outputs;
mod pending_copies;
mod perfetto;
mod policy;
mod pools;
mod preload;
mod python;
mod ranks;
mod recorded;
mod recording;
mod rules;
mod scans;
mod signals;
mod stats;
mod status;
mod timeline;
mod view;
mod windows;
mod wine;
