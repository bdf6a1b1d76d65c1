//! Follows the memory that each process has from CUDA, and the blocks that its pools cut from that.

use super::holdings::{Holdings, Level};
use super::lines::{LineId, Lines};
use super::trend::{PARTS, Trend};
use super::window::{Progress, Window};
use crate::analysis::{Results, Segments};
use crate::event::{ProcessId, StackId, Time};
use crate::frameworks;
use crate::model::{Change, Class, MemoryCategory, Object, ProcessView};
use cutrace_wire::api::Kind;
use cutrace_wire::libraries::LibraryRole;
use cutrace_wire::pool::Pool;
use cutrace_wire::tensor::TensorType;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// A call site is growing if it held more than ever before this often, and in the window's last quarter and two others.
const GROWTH_STEPS: u64 = 5;
const LAST_QUARTER: u8 = 1 << 3;

/// Who has an allocation from CUDA.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Caller {
        stack: Option<StackId>,
        /// For a thread that runs no Python, such as autograd's: the latest call that Python had made.
        after: Option<StackId>,
    },
    /// The allocation is a segment. The line that happened to need it is no more to blame than those that filled the others.
    Pool(Pool),
    /// The pool took it to expand a segment, and made no block of it. A request that is too large takes all there is.
    UnusedExpansion(Pool),
}

/// The largest tensor of a known type that one line held at a peak.
struct LargestTensor {
    peak_time: Time,
    bytes: u64,
    tensor: TensorType,
}

/// One kind of memory in one process.
#[derive(Default)]
pub struct MemoryUse {
    pub allocations: Holdings<Owner>,
    /// For each caller, a bit for each quarter in which it held more than ever before.
    quarters: FxHashMap<Owner, u8>,
    pub pools: BTreeSet<Pool>,
    pub blocks: Holdings<LineId>,
    trends: FxHashMap<LineId, Trend>,
    largest: FxHashMap<LineId, LargestTensor>,
    pub reserved: Level,
    pub allocated_at_end: u64,
    pub reserved_at_end: u64,
}

pub struct Memory<'a> {
    pub uses: BTreeMap<(ProcessId, MemoryCategory), MemoryUse>,
    pub lines: Lines<'a>,
    window: &'a Window,
    window_has_begun: bool,
    segments: &'a Segments,
    progress: FxHashMap<ProcessId, Progress>,
    latest_python: FxHashMap<ProcessId, Option<StackId>>,
}

impl MemoryUse {
    pub fn growing_callers(&self) -> impl Iterator<Item = Owner> {
        let is_growing = |(owner, quarters): &(&Owner, &u8)| {
            self.allocations.holders[*owner].new_highs >= GROWTH_STEPS
                && **quarters & LAST_QUARTER != 0
                && quarters.count_ones() >= 3
        };
        self.quarters.iter().filter(is_growing).map(|(owner, _)| *owner)
    }

    pub fn growing_lines(&self) -> impl Iterator<Item = LineId> {
        self.trends.iter().filter(|(_, trend)| trend.is_growing()).map(|(line, _)| *line)
    }

    pub fn largest_at_peak(&self, line: LineId) -> Option<TensorType> {
        self.largest.get(&line).filter(|it| it.peak_time == self.blocks.total.peak_time).map(|it| it.tensor)
    }

    /// A block gets its type after it is created, so this looks at it when it or its process ends.
    fn note_type(&mut self, block: &Object) {
        let peak_time = self.blocks.total.peak_time;
        if let Some(tensor) = block.tensor.filter(|_| block.created_by.time <= peak_time)
            && let Some(line) = self.blocks.owner_of(block.created_seq)
            && self.largest.get(&line).is_none_or(|known| (known.peak_time, known.bytes) < (peak_time, block.size))
        {
            self.largest.insert(line, LargestTensor { peak_time, bytes: block.size, tensor });
        }
    }

    fn restart(&mut self, time: Time) {
        self.allocations.restart(time);
        self.blocks.restart(time);
        self.reserved.restart(time);
        self.quarters.clear();
        self.trends = self.blocks.holders.iter().map(|(line, it)| (*line, Trend::starting_with(it.now))).collect();
    }

    fn follow_trend(&mut self, line: LineId, progress: Progress) {
        if let Some(part) = progress.part_of_actions(PARTS) {
            self.trends.entry(line).or_default().set(part, self.blocks.holders[&line].now);
        }
    }
}

impl<'a> Memory<'a> {
    pub fn new(run: &'a Results, window: &'a Window) -> Self {
        Self {
            uses: BTreeMap::new(),
            lines: Lines::new(&run.catalog),
            window,
            window_has_begun: false,
            segments: &run.totals.segments,
            progress: FxHashMap::default(),
            latest_python: FxHashMap::default(),
        }
    }

    pub fn follow(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        let window = self.window;
        if !self.window_has_begun && time >= window.times.start {
            self.window_has_begun = true;
            self.uses.values_mut().for_each(|usage| usage.restart(window.times.start));
        }
        let mut note_type = |block: &Object| self.use_of(view.id, block).into_iter().for_each(|it| it.note_type(block));
        match change {
            Change::Gone(id) => note_type(view.object(*id)),
            Change::Ended(_) => view.process.objects.live_blocks().for_each(note_type),
            _ => {}
        }
        if time >= window.times.end {
            return;
        }
        let progress = self.progress.entry(view.id).or_insert_with(|| window.start_of(view.id));
        let before = *progress;
        if self.window_has_begun {
            progress.follow(time, change, view);
        }
        match change {
            Change::Finished(tree) if view.catalog.has_python(tree.site.stack) => {
                self.latest_python.insert(view.id, tree.site.stack);
                if !self.segments.is_empty() && tree.calls.iter().any(|call| call.streams.queued_on.is_some()) {
                    self.lines.follow(view.id, tree.site.stack);
                }
            }
            Change::Created(id) => {
                self.add(view.object(*id), time, before, view);
                self.note_end(view.id, view.object(*id), time);
            }
            Change::Gone(id) => {
                self.remove(view.id, view.object(*id), before);
                self.note_end(view.id, view.object(*id), time);
            }
            Change::Ended(_) if !self.window_has_begun => self.uses.retain(|(process, _), _| *process != view.id),
            _ => {}
        }
    }

    fn add(&mut self, object: &Object, time: Time, progress: Progress, view: ProcessView<'_>) {
        let Some(category) = object.category().or(object.block_category()) else { return };
        let usage = self.uses.entry((view.id, category)).or_default();
        if let Some(block) = object.block {
            let line = self.lines.of_block(view.id, object.created_by, block.pool);
            usage.pools.insert(block.pool);
            usage.blocks.add(object.created_seq, block.pool_size, line, time);
            usage.follow_trend(line, progress);
        } else if let Some(pool) = self.segments.pool_of(view.id, object) {
            usage.pools.insert(pool);
            usage.allocations.add(object.created_seq, object.size, Owner::Pool(pool), time);
            usage.reserved.add(object.size, time);
        } else if object.class == Class::Handle(Kind::Physical)
            && let Some(caller) = view.catalog.caller(object.created_by.stack)
            && let Some(pool) = frameworks::of_library(&caller.path, LibraryRole::Allocator).and_then(|it| it.pool)
        {
            usage.allocations.add(object.created_seq, object.size, Owner::UnusedExpansion(pool), time);
        } else {
            let stack = object.created_by.stack;
            let after = self.latest_python.get(&view.id).copied().flatten().filter(|_| !view.catalog.has_python(stack));
            let owner = Owner::Caller { stack, after };
            if usage.allocations.add(object.created_seq, object.size, owner, time) {
                *usage.quarters.entry(owner).or_default() |= 1 << progress.quarter_of_calls();
            }
        }
    }

    fn remove(&mut self, process: ProcessId, object: &Object, progress: Progress) {
        let Some(usage) = self.use_of(process, object) else { return };
        if object.block.is_some() {
            if let Some(line) = usage.blocks.remove(object.created_seq) {
                usage.follow_trend(line, progress);
            }
        } else if let Some(Owner::Pool(_)) = usage.allocations.remove(object.created_seq) {
            usage.reserved.remove(object.size);
        }
    }

    fn note_end(&mut self, process: ProcessId, changed: &Object, time: Time) {
        if time <= self.window.end_for(process)
            && let Some(usage) = self.use_of(process, changed)
        {
            (usage.allocated_at_end, usage.reserved_at_end) = (usage.blocks.total.bytes, usage.reserved.bytes);
        }
    }

    fn use_of(&mut self, process: ProcessId, object: &Object) -> Option<&mut MemoryUse> {
        self.uses.get_mut(&(process, object.category().or(object.block_category())?))
    }
}
