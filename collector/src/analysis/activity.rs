//! How much a process did, and when it last did more than tidy up.

use crate::event::Time;
use crate::model::{CallSite, Change, ProcessView};

#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub calls: u64,
    /// The calls that have failed while a fault had ruined the context.
    pub calls_failed_by_fault: u64,
    /// How many calls it had made up to its last launch or transfer, if there was one.
    pub calls_until_last_work: Option<u64>,
    pub last_work: Option<CallSite>,
    /// How many calls and allocations of blocks it has made.
    pub actions: u64,
    /// The last launch, transfer or allocation of a block: its time, and the count of actions then.
    pub last_busy: (Time, u64),
    pub ended: Option<Time>,
}

impl Activity {
    pub fn follow(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        match change {
            Change::Finished(tree) => {
                self.calls += 1;
                self.calls_failed_by_fault +=
                    u64::from(view.process.has_faulted() && (tree.fault().is_some() || tree.went_wrong()));
                self.actions += 1;
                if tree.calls.iter().any(|call| call.streams.queued_on.is_some()) {
                    (self.calls_until_last_work, self.last_work) = (Some(self.calls), Some(tree.site));
                    self.last_busy = (time, self.actions);
                }
            }
            Change::Created(id) if view.object(*id).block.is_some() => {
                self.actions += 1;
                self.last_busy = (time, self.actions);
            }
            Change::Ended(_) => self.ended = Some(time),
            _ => {}
        }
    }
}
