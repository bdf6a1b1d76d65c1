//! What a timeline is made of, in either format.

use crate::event::Time;
use serde::Serialize;

/// One row of the timeline. Viewers know it by the numbers of a process and a thread, which may be made up.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy)]
pub enum EntryKind {
    /// Names the track's process, and gives its place among the others.
    Process(u32),
    /// Names the track itself.
    Thread,
    /// A slice of a track that lasts until this time.
    Slice(Time),
    Instant,
    /// An instant across all tracks.
    GlobalInstant,
    /// The new value of a counter, in bytes.
    Counter(u64),
    /// The ends of a span of the process, which may overlap others.
    Begin(u64),
    End(u64),
    /// The ends of an arrow, each in the slice that has begun last.
    ArrowStart(u64),
    ArrowEnd(u64),
}

pub struct Entry<'a, A> {
    pub kind: EntryKind,
    pub name: &'a str,
    pub category: &'static str,
    pub track: Track,
    pub time: Time,
    /// Serializes as a map.
    pub args: A,
}

#[derive(Serialize)]
pub struct NoArgs {}
