//! Stacks as people read them: which frame is the user's, which operator made the call, and the source line.

#[cfg(test)]
pub mod fixtures;
mod frames;
mod graph_kernels;
mod operator;
mod python_frames;
mod source;

pub use frames::{Frame, Line, Stack};
pub use graph_kernels::GraphKernels;
pub use operator::{Operation, Operators};
pub use source::{SourceFile, Sources, short_path};
