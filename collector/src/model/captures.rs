//! Which streams are being captured into a graph.

use super::Call;
use crate::event::ThreadId;
use cutrace_wire::api::{Effect, Kind, Role};
use rustc_hash::FxHashMap;

const PER_THREAD_STREAM: u64 = 2;

type Stream = (u64, Option<ThreadId>);

/// Each stream and event in a capture, with the stream on which that capture began.
#[derive(Default)]
pub struct Captures {
    streams: FxHashMap<Stream, Stream>,
    events: FxHashMap<u64, Stream>,
}

fn stream(call: &Call, thread: ThreadId) -> Option<Stream> {
    Some(match call.value(Role::Use(Kind::Stream))? {
        handle if handle == PER_THREAD_STREAM || (handle == 0 && call.api.per_thread) => {
            (PER_THREAD_STREAM, Some(thread))
        }
        handle => (handle, None),
    })
}

impl Captures {
    pub fn is_captured(&self, call: &Call, thread: ThreadId) -> bool {
        stream(call, thread).is_some_and(|stream| self.streams.contains_key(&stream))
    }

    pub fn follow(&mut self, call: &Call, thread: ThreadId) -> Option<()> {
        if self.streams.is_empty() && call.api.effect != Effect::BeginCapture {
            return None;
        }
        let (stream, event) = (stream(call, thread)?, call.value(Role::Use(Kind::Event)));
        match call.api.effect {
            // A capture that went wrong ends with an error, but it ends.
            Effect::EndCapture => {
                self.streams.retain(|_, origin| *origin != stream);
                self.events.retain(|_, origin| *origin != stream);
            }
            _ if !call.succeeded() => {}
            Effect::BeginCapture => _ = self.streams.insert(stream, stream),
            Effect::RecordEvent => match self.streams.get(&stream) {
                Some(origin) => _ = self.events.insert(event?, *origin),
                None => _ = self.events.remove(&event?),
            },
            Effect::WaitEvent => _ = self.streams.insert(stream, *self.events.get(&event?)?),
            _ => {}
        }
        Some(())
    }
}
