//! What never changes about a stream.

use crate::event::ThreadId;
use crate::model::site::Seq;

/// The handles `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`. Handle 0 means one or the other, depending on the call.
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamKind {
    /// Waits for all blocking streams of its context, and they wait for it.
    Legacy,
    Blocking,
    NonBlocking,
}

/// Tells a stream from every other that its process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamId {
    /// A context's legacy stream, or one thread's default stream in that context.
    Default(u64, Option<ThreadId>),
    /// A stream that the program has made, with its handle and when it was created.
    Made(u64, Seq),
}

impl StreamId {
    /// Whether a program may name the stream by `handle`.
    pub fn has_handle(self, handle: u64) -> bool {
        match self {
            Self::Default(..) => matches!(handle, 0 | LEGACY_STREAM | PER_THREAD_STREAM),
            Self::Made(own, _) => own == handle,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub id: StreamId,
    pub context: u64,
    pub kind: StreamKind,
}

impl Stream {
    /// The per-thread default stream of `thread`, or without one the legacy stream.
    pub fn default_of(context: u64, thread: Option<ThreadId>) -> Self {
        let kind = if thread.is_some() { StreamKind::Blocking } else { StreamKind::Legacy };
        Self { id: StreamId::Default(context, thread), context, kind }
    }
}
