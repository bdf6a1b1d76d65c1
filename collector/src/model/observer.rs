//! How the rules and the reports follow the model. They can only read it.

use super::calls::Call;
use super::change::Change;
use super::checked_launches;
use super::objects::{Object, ObjectId};
use super::process::Process;
use super::site::{CallSite, Seq};
use crate::event::{Catalog, ProcessId, Time};

pub trait Observer {
    fn observe(&mut self, time: Time, change: &Change, view: ProcessView<'_>);

    /// The calls that the observer will report at the end. The model keeps the names of their NVTX ranges.
    fn kept_sites(&self) -> Vec<CallSite> {
        Vec::new()
    }
}

/// A process as it is just after the record that made a change.
#[derive(Clone, Copy)]
pub struct ProcessView<'a> {
    pub id: ProcessId,
    pub process: &'a Process,
    pub catalog: &'a Catalog,
}

impl<'a> ProcessView<'a> {
    pub fn object(self, id: ObjectId) -> &'a Object {
        &self.process.objects[id]
    }

    /// The times of the captured calls that `launch` has run again. There are none unless it has queued a graph.
    pub fn replayed_calls(self, launch: &Call) -> impl Iterator<Item = Time> {
        self.process.device.replayed_calls(launch)
    }

    /// The block or the allocation that had `address` at `seq`. This goes through all objects.
    pub fn memory_at(self, address: u64, seq: Seq) -> Option<Object> {
        // After a loss, the objects that were alive at the time would seem to live for ever.
        if self.process.history_lost {
            return None;
        }
        checked_launches::memory_at(&self.process.objects, address, seq)
    }
}
