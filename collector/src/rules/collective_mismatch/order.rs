//! Ranks that use two communicators in opposite orders, which is a kind of `collective-mismatch`.

use super::RULE;
use crate::event::ProcessId;
use crate::model::CallSite;
use crate::rules::findings::{Finding, Findings, Key, Severity};
use crate::rules::support::ranks::{RankSite, add_related};

const SAME_ORDER: &str = "make all ranks issue the collectives of different communicators in one order";

/// Two collectives on different communicators that one thread has issued, one after the other.
#[derive(Clone, Copy)]
pub struct Succession {
    pub rank: u32,
    pub run: usize,
    pub process: ProcessId,
    pub first: CallSite,
    pub second: CallSite,
    pub link: Link,
}

/// How much the second of two collectives depends on the first, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    SameGroup,
    SameThread,
    /// They are on one stream, and the first cannot finish before every rank has begun it.
    Blocks,
}

/// What two ranks do with the same two communicators.
pub struct Inversion(pub [Succession; 2]);

impl Inversion {
    pub fn link(&self) -> Link {
        self.0[0].link.min(self.0[1].link)
    }
}

/// `pair` stands for the two communicators, and `runs` has the findings of every run in the job.
pub fn report_inversion(pair: u64, inversion: &Inversion, runs: &mut [&mut Findings]) {
    // The finding is the same whichever rank came first.
    let mut both = inversion.0;
    both.sort_by_key(|succession| succession.rank);
    let [other, own] = both;
    let Some(findings) = runs.get_mut(own.run) else { return };
    let (severity, outcome) = match inversion.link() {
        Link::Blocks => (Severity::Error, "each rank has the two on one stream, so each waits for the other for ever"),
        Link::SameThread => (Severity::Warning, "the job hangs whenever a GPU does not run the two at the same time"),
        Link::SameGroup => (Severity::Note, "NCCL asks for one order even inside a group"),
    };
    let message = format!("ranks {} and {} use two communicators in opposite orders", other.rank, own.rank);
    let mut finding = Finding::at(&RULE, own.second, message, format!("rank {} uses the first one here", own.rank))
        .related(format!("rank {} has used the second one here", own.rank), own.first)
        .note(outcome)
        .with_help(Some(SAME_ORDER));
    (finding.severity, finding.processes, finding.ranks) = (severity, [own.process].into(), vec![other.rank, own.rank]);
    for (what, site) in [("uses the first one", other.first), ("then uses the second one", other.second)] {
        let at = RankSite { run: other.run, process: other.process, site };
        add_related(&mut finding, own.run, format!("rank {} {what} here", other.rank), at);
    }
    findings.replace(Key::new(&RULE, pair), finding);
}
