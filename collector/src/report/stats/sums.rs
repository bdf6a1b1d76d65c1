//! Adds up a trace's calls, work and memory.

use super::memory::Memory;
use super::window::Window;
use crate::analysis::Results;
use crate::event::{Catalog, KernelId, StackId, Time};
use crate::model::{Call, CallTree, Change, Observer, ProcessView, may_block, shape};
use crate::report::advice::Adviser;
use crate::report::stacks::Operators;
use crate::report::timing::Submitters;
use cutrace_wire::api::{Effect, Layer, Side};
use cutrace_wire::message::Activity;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

pub type Operator = Option<Rc<str>>;

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub count: u64,
    pub total: u64,
    pub most: u64,
}

pub struct Sums<'a> {
    pub calls: FxHashMap<&'static str, Sum>,
    /// The host's time in launches, by the kernel and its operator.
    pub launches: FxHashMap<(KernelId, Operator), Sum>,
    /// The time on the GPU, by the number of the kernel's name and by its operator.
    pub timed_kernels: FxHashMap<(u64, Operator), Sum>,
    pub copies: BTreeMap<&'static str, Sum>,
    pub waits: FxHashMap<(&'static str, Option<StackId>), Sum>,
    pub memory: Memory<'a>,
    pub adviser: Adviser<'a>,
    window: &'a Window,
    /// From an earlier pass, which has all the symbols.
    catalog: &'a Catalog,
    operators: Operators,
    submitters: Submitters,
}

impl Sum {
    fn add(&mut self, amount: u64) {
        self.merge(Self { count: 1, total: amount, most: amount });
    }

    pub fn merge(&mut self, other: Self) {
        *self = Self {
            count: self.count + other.count,
            total: self.total.saturating_add(other.total),
            most: self.most.max(other.most),
        };
    }
}

impl<'a> Sums<'a> {
    pub fn new(run: &'a Results, window: &'a Window) -> Self {
        Self {
            calls: FxHashMap::default(),
            launches: FxHashMap::default(),
            timed_kernels: FxHashMap::default(),
            copies: BTreeMap::new(),
            waits: FxHashMap::default(),
            memory: Memory::new(run, window),
            adviser: Adviser::new(run, window.times.clone()),
            window,
            catalog: &run.catalog,
            operators: Operators::default(),
            submitters: Submitters::default(),
        }
    }

    fn add_call(&mut self, tree: &CallTree, view: ProcessView<'_>) {
        let duration = |call: &Call| call.end.saturating_sub(call.begin);
        self.calls.entry(tree.site.api.name).or_default().add(duration(tree.root()));
        for call in tree.calls.iter().filter(|call| call.api.layer == Layer::Driver) {
            if may_block(call, &view.process.objects) {
                self.waits.entry((tree.site.api.name, tree.site.stack)).or_default().add(duration(call));
            }
            match (call.streams.queued_on.and(Some(call.api.effect)), call.parameters()) {
                (Some(Effect::Launch), Some((kernel, _))) => {
                    let operator = self.operators.of(self.catalog, tree.site.stack);
                    self.launches.entry((kernel, operator)).or_default().add(duration(call));
                }
                (Some(Effect::Copy), _) => self.add_copy(call, view),
                _ => {}
            }
        }
    }

    fn add_copy(&mut self, call: &Call, view: ProcessView<'_>) {
        let operands = shape::operands(call);
        let side = |wanted| operands.iter().filter(move |operand| operand.side == wanted);
        // An array is no operand, and is on the device.
        let is_host = |operand: Option<&shape::Operand>| {
            operand.is_some_and(|operand| {
                let object = view.process.objects.memory(operand.pointer).filter(|object| object.is_alive());
                object.is_none_or(|object| object.class.is_host_memory())
            })
        };
        let (mut sources, mut targets) = (side(Side::Src), side(Side::Dst));
        while let (source, target) = (sources.next(), targets.next())
            && let Some(either) = source.or(target)
        {
            let direction = match (is_host(source), is_host(target)) {
                (true, true) => "host to host",
                (true, false) => "host to device",
                (false, true) => "device to host",
                (false, false) => "device to device",
            };
            self.copies.entry(direction).or_default().add(either.moved_bytes());
        }
    }
}

impl Observer for Sums<'_> {
    fn observe(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        self.memory.follow(time, change, view);
        self.adviser.follow(change, view);
        match change {
            Change::Finished(tree) => self.submitters.follow(self.catalog, tree),
            Change::Ended(_) => self.submitters.end_process(view.id),
            _ => {}
        }
        // A call or a kernel counts in the window that it began in, so that adjacent windows add up.
        match change {
            Change::Finished(tree) if self.window.times.contains(&tree.site.time) => self.add_call(tree, view),
            Change::Timed(timed)
                if let Activity::Kernel(number) = timed.activity
                    && self.window.times.contains(&timed.time.start) =>
            {
                let stack = self.submitters.stack_of(self.catalog, view.id, timed);
                let key = (number, self.operators.of(self.catalog, stack));
                self.timed_kernels.entry(key).or_default().add(timed.time.end.saturating_sub(timed.time.start));
            }
            _ => {}
        }
    }
}
