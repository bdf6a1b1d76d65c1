//! How events travel between the collector's threads.
//!
//! Programs repeat their calls, so most events are equal to a recent one. Those are neither decoded nor encoded again.

use super::{Event, Time};

/// How many events both ends keep.
pub const SLOTS: usize = 1 << 14;

pub enum Item {
    Once(Box<Event>),
    /// It replaces the event in this slot.
    Kept(usize, Box<Event>),
    Again(usize),
}

pub type Batch = Vec<(Time, Item)>;
