//! Reads a trace for its operations, in the program's order.

use super::operation::{Identity, Operation, Transfer, Work, may_be_workspace};
use super::places::{Likeness, Places};
use super::recent::Recent;
use super::replays::{Replay, Replays};
use crate::analysis::replay_with_events;
use crate::event::{Event, KernelId, ProcessId, StackId, ThreadId, Time};
use crate::frameworks::{KernelRole, kernel_role};
use crate::model::{CallTree, Change, Class, Observer, ProcessView, Seq, Step, StepTensor};
use crate::rules::strong_hash;
use anyhow::Result;
use crossbeam_channel::Sender;
use cutrace_wire::api::Effect;
use cutrace_wire::message::Message;
use cutrace_wire::pool::Pool;
use cutrace_wire::values::{ScannedWork, Usage};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

/// A step is put back in the program's order if no more than this many have overtaken it on other streams.
const MAX_UNORDERED: usize = 1 << 14;
/// An operation ends when other threads have begun this many since.
const MAX_OPEN: usize = 1 << 12;
const MAX_STEPS_IN_OPERATION: usize = 256;
const BATCH: usize = 256;

/// When the program asked for a step to run. The replay and the number put the steps of one call in order.
type Position = (Time, Option<u64>, Seq);

/// An operation that later steps of its thread may join.
#[derive(Clone, Copy)]
struct Open {
    number: u64,
    line: Option<u64>,
    has_result: bool,
}

struct Reader<'a> {
    places: Places<'a>,
    /// The hash of each kernel's name, and whether the kernel only copies or fills.
    kernels: FxHashMap<KernelId, (u64, bool)>,
    /// How many buffers each process has allocated, by the key of their place and by their size.
    allocated: Recent<(ProcessId, u64, u64), u64>,
    /// The `Identity::nth` of each buffer.
    ordinals: Recent<Seq, u64>,
    transfers: Recent<(ThreadId, Time), Transfer>,
    replays: Replays,
    /// When a thread last entered a call that launches a graph. It stands in for a launch that has not returned.
    latest_graph_entry: Time,
    /// The keys in `unordered` of the steps whose digests came before their graph's launch returned.
    early: Recent<Replay, Vec<(Position, u64)>>,
    unordered: BTreeMap<(Position, u64), Step>,
    /// A library's step comes once for each of its results, as later steps find those.
    steps_read: u64,
    /// See `Step::derived`. The next step takes them over.
    derived_in_looks: Vec<(Seq, Seq)>,
    open: FxHashMap<ThreadId, Open>,
    /// The latest operations, and how many came before them.
    operations: VecDeque<Operation>,
    sent: u64,
    out: Sender<Vec<Operation>>,
    has_stopped: bool,
}

/// Sends the trace's operations to `out`. It stops at the first loss, after which nothing says which repeat of a line a step is.
pub fn read(
    path: &Path,
    task: Option<&'static str>,
    places: Places<'_>,
    is_cut: bool,
    out: Sender<Vec<Operation>>,
) -> Result<()> {
    let mut reader = Reader {
        places,
        kernels: FxHashMap::default(),
        allocated: Recent::default(),
        ordinals: Recent::default(),
        transfers: Recent::default(),
        replays: Replays::default(),
        latest_graph_entry: 0,
        early: Recent::default(),
        unordered: BTreeMap::new(),
        steps_read: 0,
        derived_in_looks: Vec::new(),
        open: FxHashMap::default(),
        operations: VecDeque::new(),
        sent: 0,
        out,
        has_stopped: false,
    };
    let on_event = |reader: &mut Reader<'_>, time: Time, event: &Event| match event {
        Event::Loss(..) | Event::Message(_, Message::DigestsLost) => reader.has_stopped = true,
        Event::Enter(enter) if enter.api.get().is_some_and(|api| api.effect == Effect::LaunchGraph) => {
            reader.latest_graph_entry = time;
        }
        _ => {}
    };
    replay_with_events(path, task, &mut reader, |reader| reader.has_stopped, on_event)?;
    reader.order(0);
    if is_cut {
        // Each thread's latest operation may lack its last steps.
        let (mut numbers, open) = (reader.sent.., &reader.open);
        reader.operations.retain(|operation| numbers.next() != open.get(&operation.thread).map(|open| open.number));
    }
    reader.send(reader.operations.len());
    Ok(())
}

impl Reader<'_> {
    fn follow_call(&mut self, tree: &CallTree, view: ProcessView<'_>) {
        for launch in tree.calls.iter().filter(|call| call.api.effect == Effect::LaunchGraph) {
            let replays = self.replays.note_launch(view.id, tree.site.time, view.replayed_calls(launch));
            for key @ ((_, nth, queued), number) in replays.into_iter().filter_map(|it| self.early.remove(it)).flatten()
            {
                if let Some(step) = self.unordered.remove(&key) {
                    self.unordered.insert(((tree.site.time, nth, queued), number), step);
                }
            }
        }
        if tree.site.api.effect != Effect::Launch {
            let has_addresses = tree.calls.iter().filter_map(|it| it.uploaded()).any(|(found, _)| !found.is_empty());
            let bytes = tree.root().named("size");
            if has_addresses || bytes.is_some() {
                self.transfers.insert((tree.site.thread, tree.site.time), Transfer { bytes, has_addresses });
            }
        }
    }

    /// JAX copies on any of its threads, or on the caller's if the array is ready. So the array's line stands in for the call's.
    fn line_of_array(&self, step: &Step) -> Option<StackId> {
        let catalog = self.places.catalog;
        let ([tensor], ScannedWork::Upload | ScannedWork::Download) = (&step.tensors[..], step.work) else {
            return None;
        };
        let is_jaxs = catalog.framework(step.site.stack).is_some_and(|it| it.pool == Some(Pool::Xla))
            && catalog.operation(step.site.stack).is_none();
        tensor.created_by.stack.filter(|stack| is_jaxs && catalog.has_python(Some(*stack)))
    }

    fn work(&mut self, mut step: Step) -> Work {
        // A graph's scan leaves an empty digest for memory that has been freed since the capture.
        let is_empty = |tensor: &StepTensor| tensor.after.is_some_and(|it| it.hash == 0 && it.extremes.is_none());
        step.tensors.retain(|tensor| step.replay.is_none() || tensor.usage != Usage::Possible || !is_empty(tensor));
        let line = self.places.of(step.site.stack).line;
        let identities = step.tensors.iter().zip(0..).map(|(tensor, position): (_, u64)| {
            // A compiled function's arrays have fixed places among its kernel's arguments.
            if step.compiled.is_some() && tensor.usage != Usage::Possible {
                let place = strong_hash(position);
                return Identity { place, nth: Some(0), is_own: tensor.usage == Usage::Written };
            }
            let place = self.places.of(tensor.created_by.stack);
            let is_own = tensor.is_block && line.is_some() && place.line == line;
            // A piece of a block has no ordinal.
            let nth = self.ordinals.get(tensor.id).copied().or(step.compiled.is_some().then_some(0));
            Identity { place: place.key, nth, is_own }
        });
        let identities = identities.collect();
        let kernel = step.kernel.map(|id| {
            *self.kernels.entry(id).or_insert_with(|| {
                let name = self.places.catalog.kernel(id).map_or("", |kernel| &kernel.name);
                let moves = matches!(kernel_role(name), Some(KernelRole::Moves | KernelRole::Fills));
                (strong_hash(self.places.catalog.kernel_name(Some(id))), moves)
            })
        });
        let is_transfer = !matches!(step.work, ScannedWork::Launch | ScannedWork::Collective);
        let transfer = self.transfers.get((step.site.thread, step.site.time)).filter(|_| is_transfer);
        Work {
            identities,
            code: strong_hash((step.work, kernel)),
            merged_kernels: Vec::new(),
            only_moves: is_transfer || kernel.is_some_and(|(_, moves)| moves),
            transfer: transfer.copied().unwrap_or_default(),
            step,
        }
    }

    /// Holds a step until its turn in the program's order.
    fn hold(&mut self, process: ProcessId, step: Step) {
        let replay = step.replay.map(|nth| Replay { process, captured: step.site.time, nth });
        let asked_for = replay.map_or(Some(step.site.time), |replay| self.replays.launch_of(replay));
        self.steps_read += 1;
        let key = ((asked_for.unwrap_or(self.latest_graph_entry), step.replay, step.queued), self.steps_read);
        self.unordered.insert(key, step);
        if let (Some(replay), None) = (replay, asked_for) {
            let mut keys = self.early.remove(replay).unwrap_or_default();
            keys.push(key);
            self.early.insert(replay, keys);
        }
    }

    /// Puts all but the latest `kept` steps into operations.
    fn order(&mut self, kept: usize) {
        while self.unordered.len() > kept
            && let Some((_, mut step)) = self.unordered.pop_first()
        {
            let array = self.line_of_array(&step);
            step.site.stack = array.or(step.site.stack);
            let work = self.work(step);
            self.add(work, array.is_some());
            if self.operations.len() >= MAX_OPEN + BATCH {
                self.send(BATCH);
            }
        }
    }

    /// Work that `is_alone` shares no operation, since its thread is a matter of chance.
    fn add(&mut self, work: Work, is_alone: bool) {
        let (site, place) = (work.step.site, self.places.of(work.step.site.stack));
        let is_result = work.step.work == ScannedWork::Download
            || work.step.tensors.iter().any(|tensor| !tensor.is_block || !may_be_workspace(tensor));
        if let Some(open) = self.open.get_mut(&site.thread).filter(|open| !is_alone && open.line == place.line)
            && let Some(operation) =
                open.number.checked_sub(self.sent).and_then(|at| self.operations.get_mut(at as usize))
            && operation.works.len() < MAX_STEPS_IN_OPERATION
            && let [first, .., last] | [first @ last] = &operation.works[..]
        {
            // In a loop, one call of an operator follows another. The next begins where the first stack comes again.
            let is_repeat = open.has_result && first.step.site.stack == site.stack;
            let is_same_call = last.step.site.time == site.time && last.step.queued < work.step.queued;
            if last.step.replay == work.step.replay && (is_same_call || place.line.is_some() && !is_repeat) {
                open.has_result |= is_result;
                return operation.works.push(work);
            }
        }
        let catalog = self.places.catalog;
        let rank = catalog.thread(site.thread).and_then(|thread| catalog.rank(thread.process));
        let is_vague = is_alone || place.line.is_none() || self.places.likeness == Likeness::UsersFunctions;
        let number = self.sent + self.operations.len() as u64;
        if !is_alone {
            self.open.insert(site.thread, Open { number, line: place.line, has_result: is_result });
        }
        let key = strong_hash((rank, place.key, is_vague.then_some(work.code)));
        self.operations.push_back(Operation { key, thread: site.thread, works: vec![work] });
    }

    fn send(&mut self, count: usize) {
        self.sent += count as u64;
        self.has_stopped |= self.out.send(self.operations.drain(..count).collect()).is_err();
    }
}

impl Observer for Reader<'_> {
    fn observe(&mut self, _: Time, change: &Change, view: ProcessView<'_>) {
        match change {
            Change::Finished(tree) => self.follow_call(tree, view),
            Change::Created(id) if matches!(view.object(*id).class, Class::Memory(_)) => {
                let object = view.object(*id);
                let kind = (view.id, self.places.of(object.created_by.stack).key, object.size);
                let earlier = self.allocated.get(kind).map_or(0, |count| *count);
                self.allocated.insert(kind, earlier + 1);
                self.ordinals.insert(object.created_seq, earlier);
            }
            Change::Digested { step, .. }
                if step.replay.is_none() && self.places.of(step.site.stack).is_in_compiler => {}
            Change::Digested { step, .. } if step.work == ScannedWork::Look && !step.derived.is_empty() => {
                self.derived_in_looks.extend(&step.derived);
            }
            // A look has given its digests to the step that follows it.
            Change::Digested { step, .. } if step.work != ScannedWork::Look => {
                let derived = self.derived_in_looks.drain(..).chain(step.derived.iter().copied()).collect();
                self.hold(view.id, Step { derived, ..Step::clone(step) });
                self.order(MAX_UNORDERED);
            }
            _ => {}
        }
    }
}
