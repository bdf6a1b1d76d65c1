//! What graphs hold, whether they were captured or built node by node.

mod captures;
mod escapes;
mod graph;
mod pairing;
mod store;

pub use captures::{CaptureInto, Captures};
pub use escapes::WatchedEscapes;
pub use graph::{Graph, Item};
pub use pairing::update_executable;
pub use store::Graphs;

#[cfg(test)]
mod tests;
