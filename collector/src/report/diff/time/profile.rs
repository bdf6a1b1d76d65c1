//! Reads where each process of a run spends its time, by the user's line and the operator.

use super::series::Series;
use super::shift::FEWEST_REPEATS;
use crate::analysis::{Results, replay};
use crate::event::{Catalog, KernelId, ProcessId, StackId, ThreadId, Time};
use crate::frameworks::nvidia::is_nccl_kernel;
use crate::model::{CallTree, Change, Observer, ProcessView, may_block};
use crate::report::stacks::{Line, Operation, Stack};
use crate::report::timing::{Action, Caller, Callers, Stage, Submitters, Transfer, WarmUp};
use anyhow::Result;
use cutrace_wire::message::{Activity, Timed};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::Path;

/// The positions of a copy and a memset in `Profile::names`. Those of kernels come after them.
pub const COPY: u32 = 0;
pub const MEMSET: u32 = 1;
/// A launch that takes the host longer than this is waiting for room in the queue, or follows other work.
const LONGEST_LAUNCH: Time = 50_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operator {
    name: Option<String>,
    backward_node: Option<String>,
    in_backward_pass: bool,
}

/// All that one operator does on one line.
pub struct Site {
    pub caller: Caller,
    pub line: Line,
    pub function: Option<String>,
    pub operator: Operator,
    pub kernels: FxHashSet<KernelId>,
    /// How many kernels, graphs and transfers it has queued.
    pub launches: u64,
    pub time_launching: Time,
    pub waits: u64,
    pub time_waiting: Time,
    pub on_gpu: Series,
    /// The host's time from the previous launch or wait to each of its calls.
    pub lead_in: Series,
    /// How many kernels and graphs the process had launched before its latest call.
    latest_round: u64,
}

pub struct Profile<'a> {
    pub process: ProcessId,
    pub catalog: &'a Catalog,
    pub sites: Vec<Site>,
    /// The names of the work that has GPU times.
    pub names: Vec<&'a str>,
    /// The time up to each repeated launch or wait, but for the longest, in which the program may have been stopped.
    pub elapsed: Time,
    longest: Time,
    /// For each timed kernel, its position in `names`, and whether it waits for other ranks.
    name_of: FxHashMap<u64, (u32, bool)>,
    site_of_stack: FxHashMap<Option<StackId>, usize>,
    site_of_line: FxHashMap<(Line, Operator), usize>,
    warm_up: WarmUp,
    callers: Callers,
    /// Whether a call since `latest` was made for the first time.
    is_warming_up: bool,
    /// The thread and the end of the latest launch or wait.
    latest: Option<(ThreadId, Time)>,
    round: u64,
}

struct Reader<'a> {
    /// From an earlier pass, which has all the symbols.
    catalog: &'a Catalog,
    submitters: Submitters,
    /// The keys are the rank and the process, which is the order in which the profiles of two runs are paired.
    profiles: BTreeMap<(Option<u32>, ProcessId), Profile<'a>>,
}

impl<'a> Profile<'a> {
    /// Returns the profiles of the processes that loop, by rank and then by age.
    pub fn read(path: &Path, run: &'a Results) -> Result<Vec<Self>> {
        let mut reader = Reader { catalog: &run.catalog, submitters: Submitters::default(), profiles: BTreeMap::new() };
        replay(path, Some("comparing"), &mut reader, |_| false)?;
        Ok(reader.profiles.into_values().collect())
    }

    fn new(process: ProcessId, catalog: &'a Catalog) -> Self {
        Self {
            process,
            catalog,
            sites: Vec::new(),
            names: vec!["a copy", "a memset"],
            elapsed: 0,
            longest: 0,
            name_of: FxHashMap::default(),
            site_of_stack: FxHashMap::default(),
            site_of_line: FxHashMap::default(),
            warm_up: WarmUp::default(),
            callers: Callers::default(),
            is_warming_up: false,
            latest: None,
            round: 0,
        }
    }

    /// The position in `sites` of the caller's line and operator, which are added if they are new.
    fn site(&mut self, caller: Caller) -> usize {
        *self.site_of_stack.entry(caller.site.stack).or_insert_with(|| {
            let stack = Stack::of(self.catalog, caller.users_stack);
            let (lead, operation) = (stack.lead(), Operation::of(&Stack::of(self.catalog, caller.site.stack)));
            let line = lead.map(|frame| frame.to_line()).unwrap_or_default();
            let Operation { operator: name, backward_node, in_backward_pass, .. } = operation;
            let operator = Operator { name, backward_node, in_backward_pass };
            *self.site_of_line.entry((line.clone(), operator.clone())).or_insert_with(|| {
                self.sites.push(Site {
                    caller,
                    line,
                    function: lead.and_then(|frame| frame.function.clone()),
                    operator,
                    kernels: FxHashSet::default(),
                    launches: 0,
                    time_launching: 0,
                    waits: 0,
                    time_waiting: 0,
                    on_gpu: Series::default(),
                    lead_in: Series::default(),
                    latest_round: 0,
                });
                self.sites.len() - 1
            })
        })
    }

    fn add_call(&mut self, tree: &CallTree, view: ProcessView<'_>) {
        let (stage, caller) = (self.warm_up.follow(tree, self.catalog), self.callers.follow(tree.site, self.catalog));
        self.is_warming_up |= stage != Stage::Repeated;
        if stage == Stage::Compiling {
            return;
        }
        for call in tree.calls.iter() {
            let action = Action::of(call, view);
            let (queues, waits) = match action {
                Some(Action::Launch(_) | Action::LaunchGraph | Action::Transfer(Transfer::Queued)) => (true, false),
                Some(Action::Transfer(_)) => (true, true),
                Some(Action::Wait | Action::Release(_)) => (false, may_block(call, &view.process.objects)),
                Some(Action::Allocate) | None => (false, false),
            };
            if !queues && !waits {
                // The kernels of XLA's graphs run under the stacks that made their nodes.
                if call.parameters().is_some() {
                    self.site(caller);
                }
                continue;
            }
            let (at, is_warming_up) = (self.site(caller), std::mem::take(&mut self.is_warming_up));
            let latest = self.latest.replace((tree.site.thread, call.end)).filter(|_| !is_warming_up);
            let (site, since) = (&mut self.sites[at], latest.map_or(0, |(_, end)| call.end.saturating_sub(end)));
            (self.elapsed, self.longest) =
                (self.elapsed.saturating_add(since.min(self.longest)), since.max(self.longest));
            if queues {
                (site.launches, site.time_launching) =
                    (site.launches + 1, site.time_launching + since.min(LONGEST_LAUNCH));
            }
            if waits {
                site.waits += 1;
                site.time_waiting = site.time_waiting.saturating_add(call.end.saturating_sub(call.begin).min(since));
            }
            // Waking another thread takes any time, loading takes what the disk takes, and XLA waits without a call.
            let is_comparable = |(thread, _): &(ThreadId, Time)| {
                *thread == tree.site.thread
                    && site.latest_round < self.round
                    && !self.catalog.framework(tree.site.stack).is_some_and(|it| it.orders_own_streams)
            };
            let lead_in = latest.filter(is_comparable).map(|(_, end)| call.begin.saturating_sub(end));
            site.lead_in.add(lead_in, 0);
            site.latest_round = self.round;
            self.round += u64::from(matches!(action, Some(Action::Launch(_) | Action::LaunchGraph)));
            if let Some(Action::Launch(Some(kernel))) = action {
                site.kernels.insert(kernel);
            }
        }
    }

    fn add_times(&mut self, stack: Option<StackId>, timed: &Timed) {
        let Some(&site) = self.site_of_stack.get(&stack).filter(|_| stack.is_some()) else { return };
        let (name, waits_for_peers) = match timed.activity {
            Activity::Copy(_) => (COPY, false),
            Activity::Memset(_) => (MEMSET, false),
            Activity::Kernel(number) => *self.name_of.entry(number).or_insert_with(|| {
                let name = self.catalog.timed_kernel(number);
                self.names.push(name);
                (self.names.len() as u32 - 1, is_nccl_kernel(name))
            }),
        };
        // A collective takes longer whenever another rank comes later, for which its line is not to blame.
        let time = timed.time.end.saturating_sub(timed.time.start);
        self.sites[site].on_gpu.add((!waits_for_peers).then_some(time), name);
    }
}

impl Observer for Reader<'_> {
    fn observe(&mut self, _: Time, change: &Change, view: ProcessView<'_>) {
        let (catalog, key) = (self.catalog, || (self.catalog.rank(view.id), view.id));
        match change {
            Change::Finished(tree) => {
                self.submitters.follow(catalog, tree);
                self.profiles.entry(key()).or_insert_with(|| Profile::new(view.id, catalog)).add_call(tree, view);
            }
            Change::Timed(timed) if let Some(profile) = self.profiles.get_mut(&key()) => {
                profile.add_times(self.submitters.stack_of(catalog, view.id, timed), timed);
            }
            Change::Ended(_) => {
                self.submitters.end_process(view.id);
                let loops = |profile: &Profile<'_>| profile.sites.iter().any(|site| site.launches >= FEWEST_REPEATS);
                if !self.profiles.get(&key()).is_some_and(loops) {
                    self.profiles.remove(&key());
                }
            }
            _ => {}
        }
    }
}
