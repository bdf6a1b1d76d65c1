//! What `--values` has seen in tensors. `scans` pairs each scan with its digests, and `origins` follows NaNs and
//! infinities through the steps that result. `compiled` and `arrays` add what XLA's functions need.

mod arrays;
mod compiled;
mod kernel;
mod origins;
mod outcome;
mod pauses;
mod scans;
mod taint;
mod tensor;

pub use scans::Values;
