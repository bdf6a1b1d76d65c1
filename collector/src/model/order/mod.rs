//! Which work is ordered before which: streams, events, and what the host has waited for.

mod clock;
mod host_functions;
mod stream;
mod stream_order;

pub use clock::{Clock, Position};
pub use host_functions::WatchedHostFunctions;
pub use stream::{LEGACY_STREAM, PER_THREAD_STREAM, Stream, StreamId, StreamKind};
pub use stream_order::{Order, StreamOrder};

#[cfg(test)]
mod tests;
