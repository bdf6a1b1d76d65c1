//! The failed allocations that may have left the program with a pointer that leads nowhere.

use crate::model::{CallSite, CallTree, ProcessView, Stray, Suspect};
use crate::rules::support::retries::{Attempt, Retry};
use cutrace_wire::api::Role;
use cutrace_wire::status::Status;

struct Failure {
    site: CallSite,
    attempt: Attempt,
    /// A later allocation looked like a retry, but may have been another one through the same helper function.
    seems_retried: bool,
}

/// The latest failure of each line, oldest first, unless a retry has certainly made up for it.
#[derive(Default)]
pub struct FailedAllocations(Vec<Failure>);

impl FailedAllocations {
    pub fn awaits_retry(&self) -> bool {
        self.0.iter().any(|failure| !failure.seems_retried)
    }

    pub fn follow(&mut self, tree: &CallTree, view: ProcessView<'_>) {
        let site = tree.site;
        if !site.api.has(Role::ResultSlot) || view.process.has_faulted() {
            return;
        }
        if tree.went_wrong() {
            // Frameworks and NVIDIA's libraries check each of their calls.
            if view.catalog.framework(site.stack).is_none() && !view.catalog.is_from_nvidia(site.stack) {
                self.0.retain(|failure| failure.site.stack != site.stack);
                self.0.push(Failure { site, attempt: Attempt::of(tree, view), seems_retried: false });
            }
        } else if self.awaits_retry() && tree.status() == Some(Status::SUCCESS) {
            let attempt = Attempt::of(tree, view);
            self.0.retain_mut(|failure| {
                let retry = attempt.retry_of(&failure.attempt, false).filter(|_| !failure.seems_retried);
                failure.seems_retried |= retry == Some(Retry::Apparent);
                retry != Some(Retry::Certain)
            });
        }
    }

    /// The latest failure that may have left the suspect's stray pointer behind.
    pub fn behind(&self, suspect: &Suspect) -> Option<CallSite> {
        let stray = suspect.stray?;
        let is_earlier = |failure: &&Failure| suspect.works.iter().any(|work| failure.site.time < work.site.time);
        // Only a null pointer shows that what looked like a retry was none.
        let is_open = |failure: &&Failure| !failure.seems_retried || stray == Stray::Null;
        self.0.iter().filter(is_earlier).rfind(is_open).map(|failure| failure.site)
    }
}
