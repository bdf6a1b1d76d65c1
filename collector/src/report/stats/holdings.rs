//! Who holds one kind of memory in one process, now and at its peak.

use crate::event::Time;
use crate::model::Seq;
use rustc_hash::FxHashMap;
use std::hash::Hash;

#[derive(Clone, Copy, Default)]
pub struct Held {
    pub bytes: u64,
    pub objects: u64,
}

#[derive(Default)]
pub struct Holder {
    pub now: Held,
    pub most: u64,
    /// How often it held more than ever before.
    pub new_highs: u64,
}

/// A number of bytes, with the most that it has been.
#[derive(Clone, Copy, Default)]
pub struct Level {
    pub bytes: u64,
    pub peak: u64,
    pub peak_time: Time,
}

pub struct Holdings<Owner> {
    pub total: Level,
    pub holders: FxHashMap<Owner, Holder>,
    /// The owner and the size of each live object.
    live: FxHashMap<Seq, (Owner, u64)>,
    /// What each owner held at the peak, or `None` if that is now.
    at_peak: Option<Vec<(Owner, Held)>>,
}

impl Level {
    /// Returns whether this is a new peak.
    pub fn add(&mut self, bytes: u64, time: Time) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        let is_peak = self.bytes > self.peak;
        if is_peak {
            self.restart(time);
        }
        is_peak
    }

    pub fn remove(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_sub(bytes);
    }

    /// Forgets any earlier peak.
    pub fn restart(&mut self, time: Time) {
        (self.peak, self.peak_time) = (self.bytes, time);
    }
}

impl<Owner> Default for Holdings<Owner> {
    fn default() -> Self {
        Self { total: Level::default(), holders: FxHashMap::default(), live: FxHashMap::default(), at_peak: None }
    }
}

impl<Owner: Copy + Eq + Hash> Holdings<Owner> {
    pub fn held_at_peak(&self) -> Vec<(Owner, Held)> {
        let held = self.holders.iter().filter(|(_, holder)| holder.now.bytes > 0);
        self.at_peak.clone().unwrap_or_else(|| held.map(|(owner, holder)| (*owner, holder.now)).collect())
    }

    /// Returns whether the owner holds more than ever before.
    pub fn add(&mut self, object: Seq, size: u64, owner: Owner, time: Time) -> bool {
        self.live.insert(object, (owner, size));
        if self.total.add(size, time) {
            self.at_peak = None;
        }
        let holder = self.holders.entry(owner).or_default();
        holder.now = Held { bytes: holder.now.bytes.saturating_add(size), objects: holder.now.objects + 1 };
        let is_new_high = holder.now.bytes > holder.most;
        if is_new_high {
            holder.most = holder.now.bytes;
            holder.new_highs += 1;
        }
        is_new_high
    }

    pub fn owner_of(&self, object: Seq) -> Option<Owner> {
        self.live.get(&object).map(|(owner, _)| *owner)
    }

    /// Returns the owner that held the object.
    pub fn remove(&mut self, object: Seq) -> Option<Owner> {
        let (owner, size) = self.live.remove(&object)?;
        if self.at_peak.is_none() {
            self.at_peak = Some(self.held_at_peak());
        }
        let held = &mut self.holders.get_mut(&owner)?.now;
        *held = Held { bytes: held.bytes.saturating_sub(size), objects: held.objects - 1 };
        self.total.remove(size);
        Some(owner)
    }

    /// Forgets the past, and keeps what is live.
    pub fn restart(&mut self, time: Time) {
        self.total.restart(time);
        self.at_peak = None;
        for holder in self.holders.values_mut() {
            (holder.most, holder.new_highs) = (holder.now.bytes, 0);
        }
    }
}
