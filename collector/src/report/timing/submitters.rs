//! Finds the stack that queued a piece of work which CUPTI has timed.

use crate::event::{Catalog, ProcessId, StackId};
use crate::model::{Call, CallTree};
use crate::report::stacks::GraphKernels;
use cutrace_wire::message::{Activity, Timed};
use std::collections::BTreeMap;

/// The most calls of one process that wait for their times.
const MAX_WAITING: usize = 1 << 20;

#[derive(Default)]
pub struct Submitters {
    graph_kernels: GraphKernels,
    /// The stack of each call that has queued work, by CUPTI's correlation number.
    stacks: BTreeMap<ProcessId, BTreeMap<u32, StackId>>,
}

impl Submitters {
    pub fn follow(&mut self, catalog: &Catalog, tree: &CallTree) {
        for (kernel, _) in tree.calls.iter().filter_map(Call::parameters) {
            self.graph_kernels.add(catalog, tree.process, tree.site.stack, kernel);
        }
        for number in tree.calls.iter().flat_map(Call::correlations) {
            let waiting = self.stacks.entry(tree.process).or_default();
            waiting.extend(tree.site.stack.map(|stack| (number, stack)));
            if waiting.len() > MAX_WAITING {
                waiting.pop_first();
            }
        }
    }

    pub fn end_process(&mut self, process: ProcessId) {
        self.stacks.remove(&process);
    }

    pub fn stack_of(&mut self, catalog: &Catalog, process: ProcessId, timed: &Timed) -> Option<StackId> {
        let stack = self.stacks.get(&process)?.get(&timed.correlation).copied();
        let Activity::Kernel(number) = timed.activity else { return stack };
        self.graph_kernels.stack_of(catalog, process, stack, catalog.timed_kernel(number))
    }
}
