//! What `--values` has seen in tensors. `scans` pairs each scan with its digests, and `origins` follows NaNs and
//! infinities through the steps that result.

mod kernel;
mod origins;
mod scans;
mod taint;

pub use scans::Values;
