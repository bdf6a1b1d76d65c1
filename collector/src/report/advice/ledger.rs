//! Puts the time in which a process's GPUs have nothing to do down to its steps.
//!
//! A call that holds up the host costs nothing while the GPU is busy. So it only runs up a *debt*, which the idle time after
//! it turns into a loss: without the call, the host would have been that far ahead, and could have filled that much.

use super::rules::Waste;
use super::steady::{Blame, Steady};
use super::steps::{LONG_GAP, Step, StepKind};
use crate::event::Time;
use crate::report::timing::{Stage, Transfer};
use std::collections::BTreeMap;
use std::ops::Range;

/// Work that starts later than this after its call was held up by something else, such as another process on the same GPU.
const LAUNCH_LATENCY: Time = 20_000;
/// A host that takes longer than this from one launch to the next is doing more than launching.
const SLOWEST_LAUNCH: Time = 250_000;
/// A wait that follows a transfer this closely is the second half of one operation, such as `.item()`.
const SAME_OPERATION: Time = 25_000;
/// A wait that takes less has found its work finished.
const SHORTEST_WAIT: Time = 3_000;
/// The speed that is assumed for a pageable copy whose own time cannot be told from its wait for earlier work.
const PAGEABLE_BYTES_PER_NS: u64 = 10;
/// A pinned copy is taken to be this many times as fast as a pageable one.
const PINNED_SPEEDUP: Time = 3;
const MAX_DEBTS: usize = 256;

struct Debt {
    blame: Blame,
    left: Time,
    round: u64,
}

/// What has happened since the latest work was queued.
#[derive(Default)]
struct SinceWork {
    start: Time,
    has_waited: bool,
    in_allocator: Time,
    /// If that work was a transfer: when its call began, and its blame if it has blocked.
    transfer: Option<(Time, Option<Blame>)>,
}

pub struct Ledger {
    pub steady: Steady,
    /// When the last of the work so far ends. `None` while that is unknown, as it is for work without GPU times.
    busy_until: Option<Time>,
    /// The same for each GPU by itself.
    device_busy_until: BTreeMap<u32, Time>,
    /// The latest debt is last, and is settled first.
    debts: Vec<Debt>,
    since_work: SinceWork,
    /// The idle time before other threads' transfers, since a launching thread's latest step.
    idle_meanwhile: Time,
    /// How long the latest allocation took.
    latest_allocation: Time,
}

fn length(time: &Range<Time>) -> Time {
    time.end.saturating_sub(time.start)
}

impl Ledger {
    pub fn new(window: Range<Time>) -> Self {
        Self {
            steady: Steady::new(window),
            busy_until: None,
            device_busy_until: BTreeMap::new(),
            debts: Vec::new(),
            since_work: SinceWork::default(),
            idle_meanwhile: 0,
            latest_allocation: 0,
        }
    }

    pub fn add(&mut self, step: &Step) {
        if step.stage != Stage::Repeated {
            self.steady.spoil_round();
        }
        let blame = |waste| Blame { waste, caller: step.caller, after: None };
        match step.kind {
            StepKind::Kernel | StepKind::Graph | StepKind::Transfer(_) => self.add_work(step),
            StepKind::Drained => _ = self.busy_until.get_or_insert(step.on_host.end),
            _ if !step.is_by_launcher => {}
            StepKind::Wait => self.add_wait(step, blame(Waste::NeedlessWait)),
            StepKind::Allocate | StepKind::Release => self.add_allocator_call(step, blame(Waste::AllocationChurn)),
            StepKind::Gap { after } => {
                self.add_gap(&step.on_host, Blame { after: Some(after), ..blame(Waste::IdleDevice) })
            }
            StepKind::Other => {}
        }
        if step.is_by_launcher {
            self.idle_meanwhile = 0;
        }
        if step.ends_round && !self.steady.end_round(step, self.busy_until) {
            self.debts.clear();
        }
    }

    fn add_wait(&mut self, step: &Step, own: Blame) {
        let follows_closely = step.on_host.start.saturating_sub(self.since_work.start) < SAME_OPERATION;
        let begin = match self.since_work.transfer.take().filter(|_| follows_closely) {
            Some((_, Some(transfers))) => return self.owe(transfers, length(&step.on_host)),
            Some((begin, None)) => begin,
            None if length(&step.on_host) < SHORTEST_WAIT => return,
            None => step.on_host.start,
        };
        self.since_work.has_waited = true;
        self.owe(own, length(&(begin..step.on_host.end)));
        self.steady.count(own);
    }

    fn add_allocator_call(&mut self, step: &Step, blame: Blame) {
        let time = length(&step.on_host);
        self.since_work.in_allocator = self.since_work.in_allocator.saturating_add(time);
        self.owe(blame, time);
        if matches!(step.kind, StepKind::Allocate) {
            self.latest_allocation = time;
            return;
        }
        self.steady.count(blame);
        // A free waits for the GPU first. Without GPU times, the rest of it is taken to be as long as an allocation.
        if self.busy_until.is_none() {
            self.settle(time.min(self.latest_allocation));
        }
    }

    fn add_gap(&mut self, gap: &Range<Time>, blame: Blame) {
        let at_end = self.busy_until.map_or(0, |busy_until| length(&(busy_until.max(gap.start)..gap.end)));
        let idle = at_end.saturating_add(self.idle_meanwhile).min(length(gap));
        if idle >= LONG_GAP {
            self.steady.count(blame);
            self.steady.lose(blame, idle);
        }
    }

    fn add_work(&mut self, step: &Step) {
        let (call, was_known) = (&step.on_host, self.busy_until.is_some());
        let start = match (&step.on_gpu, step.kind) {
            (Some(on_gpu), _) => on_gpu.time.start.min(call.end.saturating_add(LAUNCH_LATENCY)),
            (None, StepKind::Kernel | StepKind::Transfer(Transfer::Queued)) => call.end,
            (None, _) => call.start,
        };
        let idle = self.busy_until.map_or(0, |busy_until| start.saturating_sub(busy_until));
        self.idle_meanwhile = self.idle_meanwhile.saturating_add(idle);
        self.settle(idle);
        let busy = self.occupy(step);
        let since = std::mem::replace(&mut self.since_work, SinceWork { start: call.end, ..SinceWork::default() });
        let blame = |waste| Blame { waste, caller: step.caller, after: None };
        match (step.kind, &step.on_gpu) {
            (StepKind::Kernel, Some(kernel)) => {
                let (launch, lost) = (call.end.saturating_sub(since.start), idle.saturating_sub(since.in_allocator));
                if !since.has_waited && lost > 0 && kernel.busy < launch && launch <= SLOWEST_LAUNCH {
                    self.steady.count(blame(Waste::LaunchBound));
                    self.steady.lose(blame(Waste::LaunchBound), lost);
                }
            }
            (StepKind::Transfer(transfer), _) if step.is_by_launcher => {
                let (blame, copying) = match transfer {
                    Transfer::Queued => {
                        self.since_work.transfer = Some((call.start, None));
                        return;
                    }
                    Transfer::Awaited => (blame(Waste::NeedlessWait), 0),
                    Transfer::Pageable(bytes) => {
                        let guess = if was_known { length(call) } else { bytes / PAGEABLE_BYTES_PER_NS };
                        (blame(Waste::PageableCopy), busy.unwrap_or(guess).min(length(call)))
                    }
                };
                (self.since_work.has_waited, self.since_work.transfer) = (true, Some((call.start, Some(blame))));
                self.steady.count(blame);
                self.owe(blame, length(call));
                self.settle(copying - copying / PINNED_SPEEDUP);
            }
            _ => {}
        }
    }

    /// Returns for how long this work is all that the GPUs do, if it has times.
    fn occupy(&mut self, step: &Step) -> Option<Time> {
        let Some(on_gpu) = &step.on_gpu else {
            self.busy_until = None;
            self.steady.add_busy(None);
            return None;
        };
        let extend = |until: &mut Time| {
            let alone = length(&(on_gpu.time.start.max(*until)..on_gpu.time.end)).min(on_gpu.busy);
            *until = on_gpu.time.end.max(*until);
            alone
        };
        self.steady.add_busy(Some((on_gpu.device, extend(self.device_busy_until.entry(on_gpu.device).or_default()))));
        Some(extend(self.busy_until.get_or_insert(0)))
    }

    /// A call's debt from an earlier round lapses, since the host is never ahead by more than its queue holds.
    fn owe(&mut self, blame: Blame, time: Time) {
        let round = self.steady.round();
        let earlier =
            self.debts.iter().rposition(|debt| debt.blame.key() == blame.key()).map(|at| self.debts.remove(at));
        let kept = earlier.filter(|debt| debt.round == round).map_or(0, |debt| debt.left);
        if self.debts.len() == MAX_DEBTS {
            self.debts.remove(0);
        }
        self.debts.push(Debt { blame, left: time.saturating_add(kept), round });
    }

    /// Turns debts into losses, the latest first, until they cover this much idle time.
    fn settle(&mut self, mut idle: Time) {
        while idle > 0
            && let Some(debt) = self.debts.last_mut()
        {
            let lost = idle.min(debt.left);
            self.steady.lose(debt.blame, lost);
            (idle, debt.left) = (idle - lost, debt.left - lost);
            self.debts.pop_if(|debt| debt.left == 0);
        }
    }
}
