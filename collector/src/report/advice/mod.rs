//! Says which lines waste time, and how much a fix would gain.
//!
//! `steps` makes steps of a process's calls, and `queue` holds them until their GPU times have come. `ledger` puts the GPU's idle
//! time down to them, `steady` keeps what belongs to the program's loops, and `lines` picks the lines that cost enough.

mod document;
mod ledger;
mod lines;
mod queue;
mod rules;
mod steady;
mod steps;
#[cfg(test)]
mod tests;
mod text;

pub use document::Advice;
pub use rules::Waste;

use crate::analysis::Results;
use crate::event::{ProcessId, Time};
use crate::model::{Change, ProcessView};
use document::JudgedProcess;
use ledger::Ledger;
use queue::Queue;
use rustc_hash::FxHashMap;
use std::ops::Range;
use steps::Steps;

/// Follows one trace.
pub struct Adviser<'a> {
    /// The processes that have ended, if they gave a GPU any work.
    pub processes: Vec<JudgedProcess>,
    /// From an earlier pass, which has all the symbols.
    run: &'a Results,
    window: Range<Time>,
    running: FxHashMap<ProcessId, Pipeline>,
}

/// The stages that the calls of one process go through.
struct Pipeline {
    steps: Steps,
    queue: Queue,
    ledger: Ledger,
}

impl<'a> Adviser<'a> {
    pub fn new(run: &'a Results, window: Range<Time>) -> Self {
        Self { processes: Vec::new(), run, window, running: FxHashMap::default() }
    }

    pub fn follow(&mut self, change: &Change, view: ProcessView<'_>) {
        let run = self.run;
        match change {
            Change::Finished(tree) => {
                let Pipeline { steps, queue, ledger } = self.running.entry(view.id).or_insert_with(|| Pipeline {
                    steps: Steps::new(run),
                    queue: Queue::new(&run.catalog),
                    ledger: Ledger::new(self.window.clone()),
                });
                steps.follow(tree, view, &run.catalog, |step| {
                    queue.push(step).into_iter().for_each(|it| ledger.add(&it))
                });
            }
            Change::Timed(timed) if let Some(Pipeline { queue, .. }) = self.running.get_mut(&view.id) => {
                queue.add_times(timed)
            }
            Change::Ended(_) if let Some(Pipeline { queue, mut ledger, .. }) = self.running.remove(&view.id) => {
                queue.into_steps().for_each(|step| ledger.add(&step));
                self.processes.extend(JudgedProcess::new(run, view, ledger.steady));
            }
            _ => {}
        }
    }
}
