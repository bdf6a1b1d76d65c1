//! The NVTX ranges that each thread has pushed, and the names of those that a report may still ask for.

use super::site::RangeId;
use crate::event::ProcessId;
use cutrace_wire::message::{Action, Annotation};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::Arc;

/// A thread that pushes more than this without a pop loses its outermost ranges.
const MAX_OPEN: usize = 64;
/// How many of the innermost ranges a path names.
const PATH_LENGTH: usize = 4;
/// A path that nothing refers to is kept until at least this many new ones have come.
const RECENT_PATHS: usize = 4096;

#[derive(Default)]
struct ThreadRanges {
    /// The domain and the text of each, outermost first.
    open: VecDeque<(String, String)>,
    current: Option<RangeId>,
}

struct Path {
    text: Arc<str>,
    /// A thread has been in the range since the last sweep, or the sweep in progress has found a use of it.
    was_used: bool,
}

#[derive(Default)]
pub struct NvtxRanges {
    /// By the system's number for the thread, since a range may be older than the thread's first CUDA call.
    threads: FxHashMap<(ProcessId, u32), ThreadRanges>,
    /// How many NVTX calls each process has made.
    calls: FxHashMap<ProcessId, u64>,
    paths: FxHashMap<RangeId, Path>,
    ids: FxHashMap<Arc<str>, RangeId>,
    /// No id is given out twice, so a forgotten range never gets another's name.
    latest_id: u32,
    new_paths: usize,
    /// How many sites the last sweep looked at.
    sweep_cost: usize,
}

impl NvtxRanges {
    /// The innermost range that a thread is in.
    pub fn current(&self, process: ProcessId, tid: u32) -> Option<RangeId> {
        self.threads.get(&(process, tid))?.current
    }

    /// The range's name after those of the ranges around it, such as `step > forward`. `None` if it has been forgotten.
    pub fn path(&self, id: Option<RangeId>) -> Option<&str> {
        self.paths.get(&id?).map(|path| &*path.text)
    }

    pub fn follow(&mut self, process: ProcessId, annotation: &Annotation, is_before_cuda: bool) {
        let calls = self.calls.entry(process).or_default();
        *calls += 1;
        // The calls after this one were not kept, and may have closed any range.
        if is_before_cuda && *calls == Annotation::MAX_EARLY {
            return self.close_all(process);
        }
        let Annotation { tid, action: action @ (Action::Push | Action::Pop), domain, text, .. } = annotation else {
            return;
        };
        // NCCL's ranges only repeat the names of its calls, and some releases never pop that of a communicator's creation.
        // XLA's are about its compiler.
        if domain == "NCCL" || domain == "TSL" {
            return;
        }
        let mut open = self.threads.remove(&(process, *tid)).unwrap_or_default().open;
        if *action == Action::Push {
            if open.len() == MAX_OPEN {
                open.pop_front();
            }
            open.push_back((domain.clone(), text.clone()));
        } else if let Some(at) = open.iter().rposition(|(pushed_in, _)| pushed_in == domain) {
            open.remove(at);
        }
        if !open.is_empty() {
            let current = self.id_of(&path_of(&open));
            self.threads.insert((process, *tid), ThreadRanges { open, current });
        }
    }

    pub fn end_thread(&mut self, process: ProcessId, tid: u32) {
        self.threads.remove(&(process, tid));
    }

    /// Closes the ranges of all the process's threads, as is needed when lost records may have held a pop.
    pub fn close_all(&mut self, process: ProcessId) {
        self.threads.retain(|(owner, _), _| *owner != process);
    }

    pub fn end_process(&mut self, process: ProcessId) {
        self.close_all(process);
        self.calls.remove(&process);
    }

    pub fn needs_sweep(&self) -> bool {
        self.new_paths >= RECENT_PATHS.max(self.sweep_cost / 16)
    }

    /// Forgets the paths that are not open, not recent and not `in_use`.
    pub fn sweep(&mut self, in_use: impl Iterator<Item = Option<RangeId>>) {
        (self.new_paths, self.sweep_cost) = (0, 0);
        for id in in_use.chain(self.threads.values().map(|thread| thread.current)) {
            self.sweep_cost += 1;
            if let Some(path) = id.and_then(|id| self.paths.get_mut(&id)) {
                path.was_used = true;
            }
        }
        self.paths.retain(|_, path| std::mem::take(&mut path.was_used));
        self.ids.retain(|_, id| self.paths.contains_key(id));
    }

    pub(super) fn id_of(&mut self, text: &str) -> Option<RangeId> {
        if text.is_empty() {
            return None;
        }
        if let Some(&id) = self.ids.get(text) {
            self.paths.get_mut(&id)?.was_used = true;
            return Some(id);
        }
        self.latest_id = self.latest_id.checked_add(1)?;
        let (id, text) = (RangeId(NonZeroU32::new(self.latest_id)?), Arc::<str>::from(text));
        self.ids.insert(text.clone(), id);
        self.paths.insert(id, Path { text, was_used: true });
        self.new_paths += 1;
        Some(id)
    }
}

fn path_of(open: &VecDeque<(String, String)>) -> String {
    let mut names: Vec<_> = open.iter().map(|(_, text)| text.as_str()).filter(|text| !text.is_empty()).collect();
    if names.len() > PATH_LENGTH {
        names.splice(..names.len() - PATH_LENGTH, ["..."]);
    }
    names.join(" > ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROCESS: ProcessId = ProcessId(0);

    fn call(action: Action, domain: &str, text: &str) -> Annotation {
        Annotation { tid: 7, time: 0, action, domain: domain.into(), text: text.into() }
    }

    fn current(ranges: &NvtxRanges) -> Option<&str> {
        ranges.path(ranges.current(PROCESS, 7))
    }

    #[test]
    fn a_pop_closes_the_innermost_range_of_its_own_domain() {
        let mut ranges = NvtxRanges::default();
        for (domain, text) in [("", "step"), ("", "forward"), ("solver", "reduce"), ("NCCL", "ncclCommInitRankConfig")]
        {
            ranges.follow(PROCESS, &call(Action::Push, domain, text), false);
        }
        ranges.follow(PROCESS, &call(Action::Pop, "", ""), false);
        ranges.follow(PROCESS, &call(Action::Pop, "other", ""), false);
        assert_eq!(current(&ranges), Some("step > reduce"));
        assert_eq!(ranges.current(PROCESS, 8), None);
    }

    #[test]
    fn distinct_ranges_and_missing_pops_take_bounded_memory() {
        let (mut ranges, mut ids) = (NvtxRanges::default(), Vec::new());
        for step in 0..5 * RECENT_PATHS {
            ranges.follow(PROCESS, &call(Action::Push, "", &step.to_string()), false);
            ids.push(ranges.current(PROCESS, 7));
            if ranges.needs_sweep() {
                ranges.sweep([ids[5]].into_iter());
            }
            assert!(ranges.paths.len() <= 2 * RECENT_PATHS + 1 && ranges.ids.len() == ranges.paths.len());
        }
        assert_eq!(ranges.threads[&(PROCESS, 7)].open.len(), MAX_OPEN);
        assert_eq!([ranges.path(ids[5]), ranges.path(ids[6])], [Some("... > 2 > 3 > 4 > 5"), None]);
    }

    #[test]
    fn a_range_whose_pop_may_have_gone_unrecorded_is_not_named() {
        for (is_before_cuda, expected) in [(true, None), (false, Some("load"))] {
            let mut ranges = NvtxRanges::default();
            ranges.follow(PROCESS, &call(Action::Push, "", "load"), is_before_cuda);
            for _ in 1..Annotation::MAX_EARLY {
                ranges.follow(PROCESS, &call(Action::Mark, "", "file"), is_before_cuda);
            }
            assert_eq!(current(&ranges), expected);
        }
    }
}
