//! Scans the work of the functions that XLA has compiled, array by array.
//!
//! XLA keeps a thunk's memory until the work after it on the stream has run, so these scans need no guard against frees.

mod graphs;
mod thunks;
mod work;

use super::collectives::Collective;
use super::operands::Pointers;
use super::plans::Plans;
use super::scanner::Scanner;
use super::scans::Scans;
use super::tensors::Tensors;
use super::{blas, transfers};
use crate::capture::arguments::KernelArguments;
use crate::capture::thread_state::ThreadState;
use crate::checks::checked_call::{CallValues, CheckedCall, SucceededCall};
use crate::checks::messages::send;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallResult, result_of};
use crate::os;
use crate::os::sync::with_brief_lock;
use crate::xla::{self, Thunk};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::message::Message;
use cutrace_wire::values::{ArrayScan, ScanPlace, ScannedArray, ScannedWork, Unscanned};
use graphs::Graphs;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use thunks::ThunkPlans;
use work::{Memory, Work};

/// The `CUgraphNodeType` of a conditional node, and where `CUgraphNodeParams` has the count and the list of its bodies.
const CONDITIONAL_NODE: u64 = 13;
const BODY_COUNT: u64 = 28;
const BODIES: u64 = 32;

thread_local! {
    /// The number of the latest call of a compiled function that the collector has heard of from this thread.
    static ANNOUNCED_CALL: Cell<u64> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct XlaState {
    thunks: ThunkPlans,
    graphs: Mutex<Graphs>,
    /// By thread.
    unfinished: Mutex<FxHashMap<u32, Unfinished>>,
}

/// The parts of a thunk's work that get one scan together: those in a capture, in a call of cuBLAS, or in a child graph.
#[derive(Default)]
struct Unfinished {
    parts: Vec<Work>,
    /// Where the scan follows, if the parts have been launched.
    stream: Option<(Arc<Scanner>, u64)>,
}

/// A thread inside a compiled function.
pub struct InThunk<'a> {
    pub state: &'a XlaState,
    pub scans: &'a Scans,
    pub kernels: &'a Plans,
    pub thunk: Thunk,
}

impl XlaState {
    /// XLA destroys its graphs outside all thunks.
    pub fn follow_destruction(&self, call: &CheckedCall) {
        if call.api.has(Role::Destroy(Kind::Graph)) {
            with_brief_lock(&self.graphs, |graphs| graphs.destroy_template(call.argument(0)));
        } else if call.api.has(Role::Destroy(Kind::GraphExec)) {
            with_brief_lock(&self.graphs, |graphs| graphs.executables.remove(&call.argument(0)));
        }
    }

    fn add_part(&self, work: Work, stream: Option<(Arc<Scanner>, u64)>) {
        with_brief_lock(&self.unfinished, |all| {
            let unfinished = all.entry(os::thread::id()).or_default();
            unfinished.parts.push(work);
            unfinished.stream = stream;
        });
    }

    fn take_parts(&self) -> Unfinished {
        with_brief_lock(&self.unfinished, |all| all.remove(&os::thread::id())).unwrap_or_default()
    }
}

fn stream_of(call: &CheckedCall, values: &CallValues) -> u64 {
    call.explicit_stream(values.stream())
}

impl InThunk<'static> {
    pub fn before(&self, call: &CheckedCall) -> CallResult {
        match (call.api.effect, call.api.name) {
            (Effect::Launch, _) => self.look_before_launch(call),
            (Effect::LaunchGraph, _) => self.begin_graph(call),
            (Effect::CopyGraph, name) if name != "cuGraphClone" => {
                let scanner = self.scans.current_scanner(call.driver)?;
                with_brief_lock(&self.state.graphs, |graphs| graphs.add_scans(call.argument(1), &scanner, self.scans))
            }
            _ => Ok(()),
        }
    }

    pub fn after(&self, call: &SucceededCall) -> CallResult {
        let Some(values) = call.values() else { return Ok(()) };
        match call.api.effect {
            Effect::Launch | Effect::Copy | Effect::Memset => {
                let (Some(work), stream) = (self.work_of(call, &values), stream_of(call, &values)) else {
                    return Ok(());
                };
                if call.captures.include(&call.driver.device_api, stream) {
                    self.state.add_part(work, None);
                } else if blas::is_in_call() {
                    self.state.add_part(work, Some((self.scans.current_scanner(call.driver)?, stream)));
                } else {
                    return self.scan(&*self.scans.current_scanner(call.driver)?, stream, &work);
                }
            }
            Effect::BeginCapture => drop(self.state.take_parts()),
            Effect::EndCapture => {
                let (parts, graph) = (self.state.take_parts().parts, values.value(Role::New(Kind::Graph)).unwrap_or(0));
                with_brief_lock(&self.state.graphs, |graphs| graphs.template(graph).captured.extend(parts));
            }
            Effect::AddNode => self.add_node(call, &values).unwrap_or_default(),
            Effect::SetNode => return self.set_node(call, &values),
            Effect::CopyGraph => with_brief_lock(&self.state.graphs, |graphs| {
                let (made, graph) = (values.value(Role::New(Kind::GraphExec)), call.argument(1));
                let Some(new) = graphs.has_template(graph).then(|| graphs.executable_of(graph)) else { return };
                match (made, graphs.executables.get_mut(&call.argument(0))) {
                    (Some(made), _) => drop(graphs.executables.insert(made, new)),
                    (None, updated) => updated.map_or((), |updated| updated.replace_work(new)),
                }
            }),
            _ => {}
        }
        Ok(())
    }

    /// The work that a call queues or gives to a node. `None` for a download, and for a node that touches no array.
    fn work_of(&self, call: &CheckedCall, values: &CallValues) -> Option<Work> {
        let (thunk, plan) = (self.thunk, self.state.thunks.of(self.thunk));
        let memory = Memory { scans: self.scans, driver: call.driver };
        let Some(launch @ KernelArguments { kernel, .. }) = call.kernel_arguments() else {
            values.find(|role| matches!(role, Role::Dst(_)))?;
            let transfers =
                Some(transfers::transfers_of(call, values)).filter(|all| all.iter().any(|it| !it.is_to_host))?;
            let kind = match values.find(|role| matches!(role, Role::Src(_))) {
                None => ScannedWork::Memset,
                Some(_) if transfers.iter().all(|transfer| transfer.source.is_none()) => ScannedWork::Upload,
                Some(_) => ScannedWork::Copy,
            };
            return Some(Work::transfer(thunk, &plan, kind, &transfers, memory));
        };
        if plan.is_control_flow {
            return None;
        }
        // SAFETY: XLA and its libraries keep their kernels loaded while a thunk runs.
        let layout = unsafe { self.kernels.of_accepted(call.driver, kernel) };
        let words = plan.arguments.as_ref().filter(|_| !blas::is_in_call());
        let words = words.and_then(|_| call.read_memory(|memory| layout.first_words(&launch, memory))?);
        if let Some(work) = words.and_then(|words| Work::fitted(thunk, &plan, kernel, &words, memory)) {
            self.state.thunks.note_scanned(thunk, &plan);
            return Some(work);
        }
        let mut pointers = Pointers::new();
        call.read_memory(|memory| layout.add_pointers(&launch, memory, &mut pointers));
        pointers.extend(blas::current_operands());
        let work = Work::opaque(thunk, &plan, ScannedWork::Launch, kernel, &pointers);
        Some(work.with_operands(&plan, blas::current_operands(), memory))
    }

    fn look_before_launch(&self, call: &CheckedCall) -> CallResult {
        let (scanner, plan) = (self.scans.current_scanner(call.driver)?, self.state.thunks.of(self.thunk));
        let may_look =
            plan.is_product && plan.accumulates || plan.arguments.is_some() && plan.has_digest.contains(&false);
        let is_first = || with_brief_lock(&self.state.unfinished, |all| !all.contains_key(&os::thread::id()));
        let Some(values) = (may_look && is_first()).then(|| call.inputs()).flatten() else { return Ok(()) };
        let stream = call.stream_unless_captured(stream_of(call, &values));
        let work = stream.zip(self.work_of(call, &values)).filter(|(_, work)| !work.looks.is_empty());
        work.map_or(Ok(()), |(stream, work)| self.queue(&scanner, stream, &work, ScannedWork::Look, &work.looks))
    }

    /// XLA updates a node only when an address changes, and a new array may have a freed one's address. So each launch says
    /// anew what its scans are about. An empty scan goes first, whose digest tells those of one launch from the next's.
    fn begin_graph(&self, call: &CheckedCall) -> CallResult {
        let (scanner, stream) =
            (self.scans.current_scanner(call.driver)?, call.stream_unless_captured(call.argument(1)));
        with_brief_lock(&self.state.graphs, |graphs| {
            let Some((executable, stream)) = graphs.executables.get(&call.argument(0)).zip(stream) else {
                send(Message::NotScanned(Unscanned::BuiltGraph));
                return Ok(());
            };
            executable.gap.map(Message::NotScanned).into_iter().for_each(send);
            for node in &executable.nodes {
                let work = &node.work;
                self.note_run(work);
                for (scan, kind, arrays) in
                    [(node.look, ScannedWork::Look, &work.looks), (node.scan, work.kind, &work.arrays)]
                {
                    let Some(scan) = scan else { continue };
                    xla::as_if_in(work.thunk, || {
                        announce(call.driver, work.kernel, scan.number, kind, ScanPlace::Node, arrays)
                    });
                }
            }
            let number = self.scans.next_number();
            announce(call.driver, 0, number, ScannedWork::Look, ScanPlace::GraphStart, &[]);
            scanner.queue_arrays(number, &[], stream)
        })
    }

    /// The work of a child graph. cuDNN changes the nodes of the parent's copy, whose handles are not known.
    fn child_work(&self, child: u64) -> Option<Work> {
        let changed = Some(self.state.take_parts().parts).filter(|parts| !parts.is_empty());
        let parts = changed.unwrap_or_else(|| with_brief_lock(&self.state.graphs, |graphs| graphs.works(child)));
        (!parts.is_empty()).then(|| self.merged(&parts))
    }

    fn add_node(&self, call: &SucceededCall, values: &CallValues) -> Option<()> {
        let (graph, node) = (values.named("graph")?, values.value(Role::Node)?);
        let is_moved = values.value(Role::Moved).is_some_and(|it| it != 0);
        let child = values.all().filter(|(role, _)| *role == Role::Use(Kind::Graph)).nth(1).map(|(_, child)| child);
        let has_other_thunks = |child: &u64| {
            with_brief_lock(&self.state.graphs, |graphs| {
                graphs.works(*child).iter().any(|work| work.thunk != self.thunk)
            })
        };
        let inner = match values.value(Role::NodeType) {
            Some(CONDITIONAL_NODE) => Some(bodies_of(call)?),
            _ => child.filter(|child| is_moved && has_other_thunks(child)).map(|child| vec![child]),
        };
        if let Some(inner) = inner {
            with_brief_lock(&self.state.graphs, |graphs| graphs.template(graph).add_graphs(inner));
            return Some(());
        }
        let work = child.map_or_else(|| self.work_of(call, values), |child| self.child_work(child));
        with_brief_lock(&self.state.graphs, |graphs| {
            let parts = child.filter(|_| is_moved).map(|child| graphs.dissolve(child)).unwrap_or_default();
            let template = graphs.template(graph);
            work.map(|work| template.add_work(node, work, parts))
        })
    }

    fn set_node(&self, call: &SucceededCall, values: &CallValues) -> CallResult {
        let child = values.value(Role::Use(Kind::Graph));
        let work = child.map_or_else(|| self.work_of(call, values), |child| self.child_work(child));
        let Some((node, work)) = values.value(Role::Node).zip(work) else { return Ok(()) };
        let Some(handle) = values.value(Role::Use(Kind::GraphExec)) else {
            let unknown = with_brief_lock(&self.state.graphs, |graphs| graphs.set_work(node, work));
            unknown.into_iter().for_each(|work| self.state.add_part(work, None));
            return Ok(());
        };
        let scanner = self.scans.current_scanner(call.driver)?;
        with_brief_lock(&self.state.graphs, |graphs| {
            graphs.executables.get_mut(&handle).map_or(Ok(()), |executable| {
                executable.update(handle, node, work, |parts| self.merged(parts), &scanner)
            })
        })
    }
}

impl InThunk<'_> {
    /// A product may take several kernels, and only the last completes its result.
    pub fn after_blas_call(&self) -> CallResult {
        let is_launched = |all: &mut FxHashMap<u32, Unfinished>| all.get(&os::thread::id())?.stream.clone();
        let Some((scanner, stream)) = with_brief_lock(&self.state.unfinished, is_launched) else { return Ok(()) };
        self.scan(&scanner, stream, &self.merged(&self.state.take_parts().parts))
    }

    /// NCCL has launched all that it was asked for.
    pub fn after_collective(&self, Collective { stream, buffers }: &Collective) -> CallResult {
        let context = |tensors: &mut Tensors| buffers.iter().find_map(|it| Some(tensors.find(it.address)?.context));
        let Some(scanner) = self.scans.with_tensors(context).and_then(|it| self.scans.scanner_of(it)) else {
            return Ok(());
        };
        let work = Work::opaque(self.thunk, &self.state.thunks.of(self.thunk), ScannedWork::Collective, 0, buffers);
        let cuda = &scanner.driver.device_api;
        cuda.in_context(scanner.context, || match result_of(|status| cuda.get_capture_status(*stream, status))? {
            0 => self.scan(&scanner, *stream, &work),
            _ => {
                self.state.add_part(work, None);
                Ok(())
            }
        })
    }

    fn merged(&self, parts: &[Work]) -> Work {
        Work::merged(self.thunk, &self.state.thunks.of(self.thunk), parts)
    }

    fn scan(&self, scanner: &Scanner, stream: u64, work: &Work) -> CallResult {
        self.note_run(work);
        self.queue(scanner, stream, work, work.kind, &work.arrays)
    }

    fn queue(
        &self,
        scanner: &Scanner,
        stream: u64,
        work: &Work,
        kind: ScannedWork,
        arrays: &[ScannedArray],
    ) -> CallResult {
        let number = self.scans.next_number();
        announce(scanner.driver, work.kernel, number, kind, ScanPlace::Stream, arrays);
        scanner.queue_arrays(number, arrays, stream)
    }

    fn note_run(&self, work: &Work) {
        let plan = self.state.thunks.of(work.thunk);
        self.scans.with_tensors(|tensors| work.type_blocks(tensors, &plan));
        if !work.is_understood {
            send(Message::NotScanned(Unscanned::UnknownTypes));
        }
    }
}

/// The graphs that the driver has made for a new conditional node.
fn bodies_of(call: &SucceededCall) -> Option<Vec<u64>> {
    let parameters = call.argument(if call.api.symbol == "cuGraphAddNode" { 4 } else { 5 });
    call.read_memory(|memory| {
        let count = u32::from_ne_bytes(*memory.bytes(parameters + BODY_COUNT, 4)?.first_chunk()?);
        let list = memory.word(parameters + BODIES)?;
        (0..count.into()).map(|at: u64| memory.word(list + 8 * at)).collect()
    })?
}

/// Tells the collector of a scan, with the stack that the thread's thunk gives.
fn announce(driver: &Driver, kernel: u64, number: u64, work: ScannedWork, place: ScanPlace, arrays: &[ScannedArray]) {
    let begins_call = ANNOUNCED_CALL.replace(xla::calls()) != xla::calls();
    let scan = ArrayScan { number, work, place, begins_call, arrays: arrays.into() };
    ThreadState::get().with_recorder(false, |recorder| recorder.array_scan(driver, kernel, &scan));
}
