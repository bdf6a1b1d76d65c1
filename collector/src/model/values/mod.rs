//! What `--values` has seen in tensors. `scans` pairs each scan with its digests, `queued_scan` makes a step of the
//! two, and `origins` follows NaNs and infinities through the steps. `compiled` and `arrays` add what XLA's functions
//! need.

mod arrays;
mod compiled;
mod fills;
mod kernel;
mod origins;
mod outcome;
mod pauses;
mod queued_scan;
mod scans;
mod taint;
mod tensor;

pub use scans::Values;
