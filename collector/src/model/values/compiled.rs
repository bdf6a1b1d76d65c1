//! The scans of compiled functions, from when they are announced until their digests have come.

use super::arrays::Home;
use crate::event::ThreadId;
use crate::model::observations::Step;
use crate::model::site::Seq;
use cutrace_wire::values::ScanPlace;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The most scans that wait to run. Past it, the oldest are forgotten.
const MAX_WAITING: usize = 1 << 19;
/// The nodes of so many of the latest launches of graphs are kept. Each launch announces its own again.
const MAX_RUNNING_GRAPHS: usize = 64;

#[derive(Clone)]
pub struct CompiledScan {
    /// Its tensors have no digests yet, and the ids of their blocks.
    pub step: Step,
    pub homes: Vec<Home>,
    pub is_scanned: Vec<bool>,
    /// All work from here up to this one has been scanned. `None` outside the capture range, where graphs keep their scans.
    pub inside_since: Option<Seq>,
}

enum Waiting {
    Scan(CompiledScan),
    /// The nodes of a launch, by their numbers.
    Graph(Vec<(u64, CompiledScan)>),
}

/// What a scan's number stood for.
pub enum Ran {
    Step(Box<CompiledScan>),
    /// A graph has begun to run, and its nodes will report under their own numbers.
    GraphStart,
}

/// One launch of a graph.
struct Running {
    /// The nodes by their numbers, each with the round in which it last ran, or 0.
    nodes: FxHashMap<u64, (CompiledScan, u64)>,
    /// A new round begins when a loop comes to a node again.
    round: u64,
}

#[derive(Default)]
pub struct CompiledScans {
    /// The nodes of the graph that each thread is about to launch.
    announced: FxHashMap<ThreadId, Vec<(u64, CompiledScan)>>,
    waiting: BTreeMap<u64, Waiting>,
    waiting_count: usize,
    /// The launches of graphs that have begun to run, oldest first.
    running: Vec<Running>,
    calls: u64,
    current_calls: FxHashMap<ThreadId, u64>,
}

impl Waiting {
    fn count(&self) -> usize {
        if let Self::Graph(nodes) = self { 1 + nodes.len() } else { 1 }
    }
}

impl CompiledScans {
    /// The number of the call that `thread` is in.
    pub fn call_of(&mut self, thread: ThreadId, is_new: bool) -> u64 {
        if is_new {
            self.calls += 1;
            self.current_calls.insert(thread, self.calls);
        }
        self.current_calls.get(&thread).copied().unwrap_or(0)
    }

    pub fn add(&mut self, number: u64, place: ScanPlace, scan: CompiledScan) {
        let announced = self.announced.entry(scan.step.site.thread).or_default();
        let new = match place {
            ScanPlace::Node => return announced.extend((announced.len() < MAX_WAITING).then_some((number, scan))),
            ScanPlace::GraphStart => Waiting::Graph(std::mem::take(announced)),
            ScanPlace::Stream => Waiting::Scan(scan),
        };
        self.waiting_count += new.count();
        self.waiting_count -= self.waiting.insert(number, new).map_or(0, |old| old.count());
        while self.waiting_count > MAX_WAITING
            && let Some((_, oldest)) = self.waiting.pop_first()
        {
            self.waiting_count -= oldest.count();
        }
    }

    /// Takes the scan with this number, which has run. `None` if no compiled function has such a scan.
    pub fn take(&mut self, number: u64) -> Option<Ran> {
        match self.waiting.remove(&number).inspect(|waiting| self.waiting_count -= waiting.count()) {
            Some(Waiting::Scan(scan)) => Some(Ran::Step(Box::new(scan))),
            Some(Waiting::Graph(nodes)) => {
                // Launches of one graph never overlap.
                self.running.retain(|it| nodes.first().is_none_or(|(number, _)| !it.nodes.contains_key(number)));
                self.running.drain(..(self.running.len() + 1).saturating_sub(MAX_RUNNING_GRAPHS));
                let nodes = nodes.into_iter().map(|(number, scan)| (number, (scan, 0))).collect();
                self.running.push(Running { nodes, round: 1 });
                Some(Ran::GraphStart)
            }
            None => self.running.iter_mut().rev().find_map(|Running { nodes, round }| {
                let (scan, last_round) = nodes.get_mut(&number)?;
                *round += u64::from(last_round == round);
                *last_round = *round;
                let mut scan = scan.clone();
                // A later round gets a later time, which keeps the rounds in order for whoever sorts steps by their
                // time.
                scan.step.site.time = scan.step.site.time.saturating_add(*round - 1);
                Some(Ran::Step(Box::new(scan)))
            }),
        }
    }
}
