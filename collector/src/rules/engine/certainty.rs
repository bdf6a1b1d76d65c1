//! Weighs the model's evidence. This is the one place that says how much each doubt counts.

use crate::model::{AccessRole, CallSite, Doubt, Doubts, Fact, Fault, Observation, Origin, Seq};
use crate::rules::findings::{Rule, Severity};
use std::collections::VecDeque;

/// How many of the latest observations wait to see whether the device faults.
const MAX_HELD: usize = 1024;
/// The most observations of each certainty that are kept from one call, such as a large graph's launch.
const MAX_PER_CALL: usize = 16;
const MAX_PATHS: usize = 4;

/// How sure it is that an observation is a mistake, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Certain,
    /// It rests on a parameter's type that had to be inferred.
    Likely,
    Possible,
    /// Only worth a mention if the device faults.
    OnFault,
}

impl Certainty {
    /// The gravest of the doubts decides. A doubt that is not listed here makes an observation `Possible`.
    pub fn of(doubts: Doubts) -> Self {
        const LIKELY: Doubts = Doubts::of(&[Doubt::UntypedParameter, Doubt::UntypedBlockAddress]);
        const ON_FAULT: Doubts = Doubts::of(&[
            Doubt::UnknownLayout,
            Doubt::LibraryKernel,
            Doubt::GraphChangedUnseen,
            Doubt::AddressReused,
            Doubt::MayBeHostMemoryNow,
            Doubt::EndOfAnotherArgument,
            Doubt::InsidePool,
        ]);
        match doubts {
            Doubts::NONE => Self::Certain,
            _ if doubts.is_subset(LIKELY) => Self::Likely,
            _ if doubts.has_any(ON_FAULT) => Self::OnFault,
            _ => Self::Possible,
        }
    }

    pub fn severity(self, rule: &Rule) -> Severity {
        match self {
            Self::Certain => rule.severity,
            Self::Likely => rule.severity.max(Severity::Warning),
            Self::Possible | Self::OnFault => Severity::Note,
        }
    }
}

/// An observation whose doubts have been weighed.
#[derive(Debug)]
pub struct Graded {
    /// The call that it is about, which may be an earlier one.
    pub site: CallSite,
    pub certainty: Certainty,
    pub doubts: Doubts,
    /// It was held back, and the device has now faulted.
    pub after_fault: bool,
    pub fact: Fact,
}

impl Graded {
    fn new(observation: &Observation) -> Self {
        let (mut certainty, mut fact) = (Certainty::of(observation.doubts), observation.fact.clone());
        if let Fact::Dangling { paths, .. } = &mut fact
            && let Some(surest) = paths.iter().map(|path| Certainty::of(path.doubts)).min()
        {
            paths.retain(|path| Certainty::of(path.doubts) == surest);
            paths.truncate(MAX_PATHS);
            certainty = certainty.max(surest);
        }
        Self { site: observation.site, certainty, doubts: observation.doubts, after_fault: false, fact }
    }

    /// If the observation is only worth a mention when its work faults, returns when that work was queued.
    fn waits_for_fault_in(&self) -> Option<Seq> {
        let (Fact::Dead { origin, .. } | Fact::HostPointer { origin, .. } | Fact::Dangling { origin, .. }) = &self.fact
        else {
            return None;
        };
        let Origin::Work { queued, role, .. } = origin else { return None };
        // A struct often holds a buffer's host copy beside the device's, for the host alone to use.
        let is_host_member = matches!(self.fact, Fact::HostPointer { .. })
            && matches!(role, AccessRole::Argument(word) if word.member.is_some());
        (self.certainty == Certainty::OnFault || is_host_member).then_some(*queued)
    }
}

/// Grades one process's observations, and holds back those that only a fault would make worth a mention.
#[derive(Default)]
pub struct Grader {
    held: VecDeque<(Seq, Graded)>,
}

impl Grader {
    /// Returns the observations that the rules should see now.
    pub fn grade(&mut self, observations: &[Observation]) -> Vec<Graded> {
        let (mut now, mut counts) = (Vec::new(), [0; 4]);
        let mistakes = observations.chunk_by(|_, next| next.is_alternative);
        for surest in mistakes.filter_map(|accounts| accounts.iter().min_by_key(|it| Certainty::of(it.doubts))) {
            let graded = Graded::new(surest);
            if let Some(queued) = graded.waits_for_fault_in() {
                if self.held.len() == MAX_HELD {
                    self.held.pop_front();
                }
                self.held.push_back((queued, Graded { after_fault: true, ..graded }));
                continue;
            }
            counts[graded.certainty as usize] += 1;
            // The leak check has to know every dead object that the program went on using.
            let is_dead_use = matches!(graded.fact, Fact::Dead { .. }) && graded.certainty <= Certainty::Likely;
            if counts[graded.certainty as usize] <= MAX_PER_CALL || is_dead_use {
                now.push(graded);
            }
        }
        now
    }

    /// Returns the observations that were held back about the work that may have been running, and drops the rest.
    pub fn recall(&mut self, fault: &Fault) -> Vec<Graded> {
        self.held.drain(..).filter(|(queued, _)| fault.running.contains(queued)).map(|(_, held)| held).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::ThreadId;
    use cutrace_wire::api::Api;

    #[test]
    fn the_weakest_doubt_decides() {
        let of = |doubts: &[Doubt]| Certainty::of(Doubts::of(doubts));
        assert_eq!(of(&[]), Certainty::Certain);
        assert_eq!(of(&[Doubt::UntypedParameter]), Certainty::Likely);
        assert_eq!(of(&[Doubt::UntypedParameter, Doubt::OrderUnknown]), Certainty::Possible);
        assert_eq!(of(&[Doubt::OrderUnknown, Doubt::LibraryKernel]), Certainty::OnFault);
    }

    #[test]
    fn of_several_accounts_of_one_mistake_the_surest_is_kept() {
        let site =
            CallSite { api: Api::find(b"cuInit").unwrap(), stack: None, thread: ThreadId(0), time: 0, range: None };
        let seen = |doubts: &[Doubt], is_alternative| Observation {
            site,
            doubts: Doubts::of(doubts),
            is_alternative,
            fact: Fact::FailedInCapture { begin: site },
        };
        let observations = [seen(&[Doubt::OrderUnknown], false), seen(&[], true), seen(&[Doubt::OrderUnknown], false)];
        let kept: Vec<_> = Grader::default().grade(&observations).iter().map(|graded| graded.certainty).collect();
        assert_eq!(kept, [Certainty::Certain, Certainty::Possible]);
    }
}
