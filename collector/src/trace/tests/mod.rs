//! Tests of the trace format: its golden bytes, its growth, its segments, and files that are damaged.

mod bad_files;
mod fuzz;
mod golden;
mod growth;
mod helpers;
mod recorded;
mod samples;
mod segments;
