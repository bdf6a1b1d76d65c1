//! The failed allocations that may have left the program with a pointer that leads nowhere.

use crate::model::{CallSite, CallTree, ProcessView, Stray, Suspect};
use crate::rules::support::retries::Attempt;
use cutrace_wire::api::Role;
use cutrace_wire::status::Status;

struct Failure {
    site: CallSite,
    attempt: Attempt,
}

/// The latest failure of each line, oldest first, unless a retry has certainly made up for it.
#[derive(Default)]
pub struct FailedAllocations(Vec<Failure>);

impl FailedAllocations {
    pub fn awaits_retry(&self) -> bool {
        self.0.iter().any(|failure| !failure.attempt.seems_retried)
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
                self.0.push(Failure { site, attempt: Attempt::of(tree, view) });
            }
        } else if self.awaits_retry() && tree.status() == Some(Status::SUCCESS) {
            let attempt = Attempt::of(tree, view);
            self.0.retain_mut(|failure| !failure.attempt.follow_success(&attempt, false));
        }
    }

    /// The latest failure that may have left the suspect's stray pointer behind.
    pub fn behind(&self, suspect: &Suspect) -> Option<CallSite> {
        let stray = suspect.stray?;
        let is_earlier = |failure: &&Failure| suspect.works.iter().any(|work| failure.site.time < work.site.time);
        // Only a null pointer shows that what looked like a retry was none.
        let is_open = |failure: &&Failure| !failure.attempt.seems_retried || stray == Stray::Null;
        self.0.iter().filter(is_earlier).rfind(is_open).map(|failure| failure.site)
    }
}
