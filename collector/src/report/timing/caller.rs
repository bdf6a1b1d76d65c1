//! The user's line that a call's time is put down to.

use crate::analysis::Results;
use crate::event::{Catalog, StackId};
use crate::frameworks::is_backward_thread;
use crate::model::CallSite;
use crate::report::finish::Place;
use crate::report::stacks::Stack;

/// One call that stands for all those with its stack.
#[derive(Clone, Copy)]
pub struct Caller {
    pub site: CallSite,
    /// The stack that has the user's line. For a part of the backward pass without a forward line, it is not the call's own
    /// but that of the line which is waiting for that pass.
    pub users_stack: Option<StackId>,
}

/// Finds the caller of each call of one process.
#[derive(Default)]
pub struct Callers {
    latest_in_python: Option<StackId>,
}

impl Caller {
    pub fn of(site: CallSite) -> Self {
        // One call's NVTX range, such as "step 12", would mislead about all the others.
        Self { site: CallSite { range: None, ..site }, users_stack: site.stack }
    }

    pub fn place(self, run: &Results) -> Place {
        Place { stack: Stack::of(&run.catalog, self.users_stack), ..Place::new(run, self.site) }
    }
}

impl Callers {
    pub fn follow(&mut self, site: CallSite, catalog: &Catalog) -> Caller {
        let has_forward_line = || catalog.own_addresses(site.stack).len() < catalog.addresses(site.stack).len();
        let is_backward = || catalog.thread(site.thread).is_some_and(|thread| is_backward_thread(&thread.name));
        if catalog.has_python(site.stack) {
            self.latest_in_python = site.stack;
        } else if self.latest_in_python.is_some() && !has_forward_line() && is_backward() {
            return Caller { users_stack: self.latest_in_python, ..Caller::of(site) };
        }
        Caller::of(site)
    }
}
