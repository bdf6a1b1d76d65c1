//! What the advice of `stats` and `diff --time` both need to know about a run's calls.

mod action;
mod caller;
mod submitters;
mod warm_up;

pub use action::{Action, Transfer, is_query};
pub use caller::{Caller, Callers};
pub use submitters::Submitters;
pub use warm_up::{Stage, WarmUp};

use crate::event::{Catalog, ProcessId};
use cutrace_wire::checks::{self, CheckId};

/// `rank 3`, or `process 4711`.
pub fn process_name(catalog: &Catalog, id: ProcessId) -> String {
    let by_pid = || format!("process {}", catalog.process(id).map_or(0, |process| process.pid));
    catalog.rank(id).map_or_else(by_pid, |rank| format!("rank {rank}"))
}

/// A check of this run that adds so much work that the run's times say little about the program.
pub fn slowing_check(catalog: &Catalog) -> Option<CheckId> {
    let is_light = |check| matches!(check, CheckId::Gpu | CheckId::Pinpoint | CheckId::Core | CheckId::HangDump);
    checks::ALL.into_iter().find(|check| catalog.session.has(*check) && !is_light(*check))
}
