//! An atomic update of unwritten memory makes garbage, which does harm only if something reads it. A warm-up launch on a
//! buffer that is cleared afterwards does none. So such a report waits for the next work on that memory.

use super::objects::Object;
use super::observations::{KernelAccess, Target};
use super::site::Seq;
use super::work::signature::Meaning;
use super::work::{AccessRole, Work};
use cutrace_wire::api::Side;
use std::collections::VecDeque;
use std::rc::Rc;

/// How much work is remembered. The driver queues less, so no more can come between a launch and its report.
const MAX_WORKS: usize = 1 << 12;
const MAX_WAITING: usize = 256;

#[derive(Default)]
pub struct UnwrittenAtomics {
    latest_works: VecDeque<(Seq, Rc<Work>)>,
    waiting: VecDeque<KernelAccess>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Fate {
    Read,
    Overwritten,
}

impl UnwrittenAtomics {
    /// `found` was launched at `launched`. Returns it if its garbage has been read since.
    pub fn add(&mut self, found: KernelAccess, launched: Seq) -> Option<KernelAccess> {
        let later = self.latest_works.range(self.latest_works.partition_point(|(seq, _)| *seq <= launched)..);
        match later.into_iter().find_map(|(_, work)| fate(&found, work)) {
            Some(fate) => (fate == Fate::Read).then_some(found),
            None => {
                self.waiting.truncate(MAX_WAITING - 1);
                self.waiting.push_front(found);
                None
            }
        }
    }

    /// Notes that `work` has been queued, and returns the waiting reports whose garbage it reads.
    pub fn follow(&mut self, work: &Rc<Work>, seq: Seq) -> Vec<KernelAccess> {
        if self.latest_works.len() == MAX_WORKS {
            self.latest_works.pop_front();
        }
        self.latest_works.push_back((seq, work.clone()));
        let mut read = Vec::new();
        for found in std::mem::take(&mut self.waiting) {
            match fate(&found, work) {
                Some(Fate::Read) => read.push(found),
                Some(Fate::Overwritten) => {}
                None => self.waiting.push_back(found),
            }
        }
        read
    }
}

/// `None` if `work` leaves the garbage alone, or is the same kernel and only adds to it.
fn fate(found: &KernelAccess, work: &Work) -> Option<Fate> {
    let Target::Unwritten(Object { id, .. }) = found.target else { return Some(Fate::Read) };
    let fates =
        work.accesses.iter().filter(|access| access.object == Some(id)).filter_map(|access| match access.role {
            AccessRole::Transfer(_, region) if !(region.start..region.end).contains(&found.access.address) => None,
            AccessRole::Transfer(Side::Dst, _) => Some(Fate::Overwritten),
            _ if work.kernel.is_some() && work.kernel == found.kernel => None,
            AccessRole::Argument(word) if word.meaning == (Meaning::Tensor { is_output: true }) => {
                Some(Fate::Overwritten)
            }
            _ => Some(Fate::Read),
        });
    fates.min()
}
