//! What the comparison of a job's ranks has left out.

use super::communicator::{Communicator, End};
use std::collections::{BTreeMap, BTreeSet};

/// Why some of NCCL's operations were not compared or not checked.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncompared {
    /// These ranks of a communicator of this size are in none of the traces.
    Missing(Vec<u32>, u32),
    /// The traces of these ranks end early or have lost records.
    Cut(Vec<u32>),
    Ambiguous,
    Skipped,
    /// This many operations were on communicators whose creation was not seen.
    Unidentified(u64),
    /// This many operations were in a group that already had as many as the model keeps.
    PastGroupLimit(u64),
}

/// Each reason, and whether it makes the report incomplete. It does not if it only affects a comparison with ranks in other
/// traces, which one run of a job cannot be expected to have.
pub type Omissions = BTreeMap<Uncompared, bool>;

/// Gathers the reasons of many communicators.
#[derive(Clone, Default)]
pub struct Tally {
    reasons: Omissions,
    cut: BTreeSet<u32>,
    cut_matters: bool,
    pub unidentified: u64,
    pub past_group_limit: u64,
}

impl Tally {
    pub fn add(&mut self, reason: Uncompared, matters: bool) {
        *self.reasons.entry(reason).or_default() |= matters;
    }

    pub fn add_communicator(&mut self, communicator: &Communicator, has_several_runs: bool) {
        let (members, size) = (&communicator.members, communicator.size);
        let matters = has_several_runs || members.len() > 1;
        if size == 1 {
            return;
        }
        if communicator.is_ambiguous {
            return self.add(Uncompared::Ambiguous, matters);
        }
        if members.values().all(|member| member.called == 0) {
            return;
        }
        if !communicator.has_all_ranks() {
            let missing = (0..size).filter(|rank| !members.contains_key(rank)).collect();
            self.add(Uncompared::Missing(missing, size), has_several_runs);
        }
        if communicator.has_skipped || has_several_runs && members.values().any(|member| member.unseen > 0) {
            self.add(Uncompared::Skipped, matters);
        }
        let named = members.values().zip(communicator.rank_names().into_values());
        for (_, name) in named.filter(|(member, _)| matches!(member.end, Some(End::Unknown))) {
            self.cut.insert(name);
            self.cut_matters |= matters;
        }
    }

    pub fn finish(self) -> Omissions {
        let Self { mut reasons, cut, cut_matters, unidentified, past_group_limit } = self;
        reasons.extend((!cut.is_empty()).then(|| (Uncompared::Cut(cut.into_iter().collect()), cut_matters)));
        reasons.extend((unidentified > 0).then_some((Uncompared::Unidentified(unidentified), true)));
        reasons.extend((past_group_limit > 0).then_some((Uncompared::PastGroupLimit(past_group_limit), true)));
        reasons
    }
}
