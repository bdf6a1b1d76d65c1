//! Every kind of event.

use super::call::{Enter, Exit};
use super::definitions::{Address, Kernel, Module, Process, Session, Slot, Symbol, Thread, Variable};
use super::ids::{KernelId, ProcessId, StackId, ThreadId};
use super::operation::CompiledOperation;
use super::outcome::{CoreDump, Ending, Gap};
use super::pool::PoolEvent;
use super::rundown::{SavedFinding, SavedSummary, State};
use cutrace_wire::message::Message;
use cutrace_wire::values::ArrayScan;

/// Nanoseconds since the session began.
pub type Time = u64;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Session(Session),
    Process(Process),
    Thread(Thread),
    Module(Module),
    Stack(Vec<Address>),
    Kernel(Kernel),
    /// The source of one address, innermost inlined function first. It may come long after the stacks that need it.
    Symbols(Address, Vec<Symbol>),
    /// What an address in `OPERATION_MODULE` stands for. It comes before the stacks that have it.
    Operation(Address, Box<CompiledOperation>),
    /// The text of the line that a Python frame is at, if that is in a notebook's cell and so in no file.
    SourceLine(Address, String),
    Enter(Enter),
    Exit(Exit),
    ThreadEnd(ThreadId),
    /// So many of this process's records are missing from about here.
    Loss(ProcessId, u64),
    Gap(ProcessId, Gap),
    ProcessEnd(ProcessId, Ending),
    /// The collector finished. A trace without this was cut short.
    End,
    /// What debug information says of a kernel's parameters. It comes before the kernel's first launch.
    KernelTypes(KernelId, Vec<Option<Vec<Slot>>>),
    Variable(ProcessId, Variable),
    /// The variables of this file are gone.
    FileGone(ProcessId, u64),
    Message(ThreadId, Message),
    /// The latest progress marks that no stream had reached when the device faulted.
    Unreached(ProcessId, Vec<u32>),
    CoreDump(ProcessId, Box<CoreDump>),
    /// The name of the machine.
    Host(String),
    /// The launcher got a signal, such as Ctrl-C.
    Interrupt,
    Pool(PoolEvent),
    /// How many times an assertion has failed on the device so far. It may come a little before their texts.
    FailedAssertions(ProcessId, u64),
    /// The host has touched the target of the copy with this `CallInfo::Awaits` number, before the copy had run.
    EarlyAccess {
        thread: ThreadId,
        stack: Option<StackId>,
        copy: u64,
    },
    /// `--values` will scan the arrays of one of XLA's thunks. The stack is the thunk's, which in a graph is not that
    /// of the call in progress.
    ArrayScan {
        thread: ThreadId,
        stack: Option<StackId>,
        kernel: Option<KernelId>,
        scan: ArrayScan,
    },
    /// The host has waited past `--hang-timeout`, in or up to the call that was entered at `call_time`.
    Stalled {
        process: ProcessId,
        call_time: Time,
        waited: Time,
        /// The latest progress marks that no stream had reached.
        unreached: Vec<u32>,
    },
    /// `--on-hang dump` is about to destroy the process's contexts. What its calls return after this means nothing.
    DumpRequested(ProcessId),
    /// The first event of a segment under `--keep`. It, `State`, `RundownCut`, `Finding` and `Summary` matter only if
    /// the trace lacks its start.
    RundownBegins,
    State(ProcessId, Box<State>),
    /// The rest of the state did not fit.
    RundownCut,
    Finding(Box<SavedFinding>),
    Summary(Box<SavedSummary>),
    /// The process descends from a test runner, so its calls belong to that one's tests.
    StartedByTests {
        process: ProcessId,
        runner: ProcessId,
    },
}
