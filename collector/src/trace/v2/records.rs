//! Every kind of record, with its tag and its fields.
//!
//! A new kind is one more line, with a tag that has never been used. Choose one below 64 if a reader that skips the
//! record might blame a correct program. A new field goes at the end of its line.

use super::fields::{
    Address, Annotation, BadAccess, Block, CallInfo, Check, Comparison, CoreDump, Coverage, Device, DeviceAssertion,
    Digest, Ending, Frame, Gap, HeapId, Kernel, Limits, Module, Pool, Process, Race, RaceCoverage, Refusal, Scan,
    Session, Slot, Symbol, TensorType, TestPhase, Thread, Timed, Unscanned, UnseenReason, Variable, Watch,
};
use super::framing::{DecodeError, Tag, read_fields, skipped, take_record, write_record};
use super::macros::record_table;
use super::rundown_fields::{Finding, State, Summary};
use super::stored::{Bytes, CallNumber, Id, LoadContext, Numbers, OptionalId, References, Stored};
use super::xla_fields::{ArrayScan, CompiledOperation};
use crate::event::{Detail, Details, Enter, Event, Exit, PoolEvent};
use cutrace_wire::capture_range::RangeChanges;
use cutrace_wire::message::Message;
use cutrace_wire::pool::PoolChange;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::ops::Range;

// The records with these three tags are not events. They tell the reader how to decode the others.
pub const SEGMENT_TAG: Tag = 0;
pub const SIGNATURE_TAG: Tag = 1;
pub const COPY_TAG: Tag = 2;

/// The first record of a segment.
#[derive(Serialize, Deserialize)]
pub struct SegmentRecord {
    /// The first segment of a run has number 0.
    pub number: u64,
    /// The ids of the next new process, thread, module, stack and kernel.
    pub next_ids: Vec<u32>,
}

/// Names a call and its fields. It comes before a segment's first use of that call.
#[derive(Serialize, Deserialize)]
pub struct SignatureRecord<'a> {
    pub number: u16,
    pub symbol: &'a str,
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<&'a str>,
    pub lists: Vec<(&'a str, Vec<&'a str>)>,
}

/// A definition from an earlier segment, for a reader that has not seen that one.
#[derive(Serialize, Deserialize)]
pub struct CopyRecord<'a> {
    /// The definition's id, or 0 for a kind of definition that has no ids.
    pub id: u32,
    #[serde(borrow)]
    pub record: Bytes<'a>,
}

record_table! {
    Event, write_event, read_event, EVENT_TAGS;

    3 => [Event::Session(session)] { session: Session<'a> }
    4 => [Event::End] {}
    5 => [Event::Process(process)] { process: Process<'a> }
    6 => [Event::Thread(thread)] { thread: Thread<'a> }
    7 => [Event::Module(module)] { module: Module<'a> }
    8 => [Event::Stack(frames)] { frames: Vec<Frame> }
    9 => [Event::Kernel(kernel)] { kernel: Kernel<'a> }
    10 => [Event::KernelTypes(kernel, types)] { kernel: Id, types: Vec<Option<Vec<Slot>>> }
    11 => [Event::Enter(Enter { thread, api, depth, stack, context, inputs })] {
        thread: Id, api: CallNumber, depth: u8, stack: OptionalId, context: u64, inputs: Numbers<'a, u64>
    }
    12 => [Event::Exit(Exit { thread, api, depth, status, outputs, details })] {
        thread: Id, api: CallNumber, depth: u8, status: u32, outputs: Numbers<'a, u64>, details: DetailRecords
    }
    13 => [Event::ThreadEnd(thread)] { thread: Id }
    14 => [Event::ProcessEnd(process, ending)] { process: Id, ending: Ending }
    15 => [Event::Loss(process, records)] { process: Id, records: u64 }
    16 => [Event::Gap(process, gap)] { process: Id, gap: Gap }
    17 => [Event::Variable(process, variable)] { process: Id, variable: Variable<'a> }
    18 => [Event::FileGone(process, file)] { process: Id, file: u64 }
    19 => [Event::Unreached(process, marks)] { process: Id, marks: Numbers<'a, u32> }
    20 => [Event::Message(thread, Message::LaunchesBlock)] { thread: Id }
    21 => [Event::Message(thread, Message::Call(info))] { thread: Id, info: CallInfo }
    22 => [Event::Message(thread, Message::Compared(copy, result))] { thread: Id, copy: u64, result: Comparison }
    23 => [Event::Message(thread, Message::LibraryHandleDestroyed(handle))] { thread: Id, handle: u64 }

    64 => [Event::Host(name)] { name: &'a str }
    65 => [Event::Interrupt] {}
    66 => [Event::Symbols(address, symbols)] { address: Address, symbols: Vec<Symbol<'a>> }
    67 => [Event::CoreDump(process, dump)] { process: Id, dump: Box<CoreDump<'a>> }
    68 => [Event::Message(thread, Message::Device(device))] { thread: Id, device: Device<'a> }
    69 => [Event::Message(thread, Message::Runtime(version))] { thread: Id, version: u32 }
    70 => [Event::Message(thread, Message::Rank(rank))] { thread: Id, rank: u32 }
    71 => [Event::Message(thread, Message::Unavailable(check, function, status))] {
        thread: Id, check: Check, function: &'a str, status: u32
    }
    72 => [Event::Message(thread, Message::ShadowFull)] { thread: Id }
    73 => [Event::Message(thread, Message::CanaryChanged(address, bytes))] {
        thread: Id, address: u64, bytes: Range<i64>
    }
    74 => [Event::Message(thread, Message::Timed(timed))] { thread: Id, timed: Timed }
    75 => [Event::Message(thread, Message::KernelName(number, name))] { thread: Id, number: u64, name: &'a str }
    76 => [Event::Message(thread, Message::ProfilerHeld)] { thread: Id }
    77 => [Event::Message(thread, Message::Annotation(annotation))] { thread: Id, annotation: Annotation<'a> }
    78 => [Event::Message(thread, Message::NewerFunctionObtained(name))] { thread: Id, name: &'a str }
    79 => [Event::Message(thread, Message::NewerFunctionCalled(name))] { thread: Id, name: &'a str }
    80 => [Event::Message(thread, Message::CallLeft)] { thread: Id }
    81 => [Event::Message(thread, Message::CommunicatorReady(handle))] { thread: Id, handle: u64 }
    82 => [Event::Message(thread, Message::SplitFinished { slot, handle, rank, size })] {
        thread: Id, slot: u64, handle: u64, rank: u32, size: u32
    }

    96 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::Allocated(block) })] {
        thread: Id, stack: OptionalId, block: Block
    }
    97 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::Freed { pool, address, heap } })] {
        thread: Id, stack: OptionalId, pool: Pool, address: u64, heap: Option<HeapId>
    }
    98 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::Refused(refusal) })] {
        thread: Id, stack: OptionalId, refusal: Refusal
    }
    99 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::Resized { address, size } })] {
        thread: Id, stack: OptionalId, address: u64, size: u64
    }
    100 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::HeapRegistered { heap, address, size } })] {
        thread: Id, stack: OptionalId, heap: HeapId, address: u64, size: u64
    }
    101 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::HeapReset { heap } })] {
        thread: Id, stack: OptionalId, heap: HeapId
    }
    102 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::HeapUnregistered { heap } })] {
        thread: Id, stack: OptionalId, heap: HeapId
    }
    103 => [Event::Message(thread, Message::PoolUnseen(pool, reason))] { thread: Id, pool: Pool, reason: UnseenReason }
    104 => [Event::Message(thread, Message::DeviceAssertion(assertion))] { thread: Id, assertion: DeviceAssertion<'a> }
    105 => [Event::FailedAssertions(process, count)] { process: Id, count: u64 }
    106 => [Event::Message(thread, Message::Checking(number))] { thread: Id, number: u64 }
    107 => [Event::Message(thread, Message::KernelsLaunched(coverage, count))] {
        thread: Id, coverage: Coverage, count: u32
    }
    108 => [Event::Message(thread, Message::BadAccess(access))] { thread: Id, access: Box<BadAccess<'a>> }
    109 => [Event::Message(thread, Message::BadAccessesLost)] { thread: Id }
    110 => [Event::EarlyAccess { thread, stack, copy }] { thread: Id, stack: OptionalId, copy: u64 }
    111 => [Event::Stalled { process, call_time, waited, unreached }] {
        process: Id, call_time: u64, waited: u64, unreached: Numbers<'a, u32>
    }
    112 => [Event::DumpRequested(process)] { process: Id }
    113 => [Event::RundownBegins] {}
    114 => [Event::State(process, state)] { process: Id, state: Box<State> }
    115 => [Event::RundownCut] {}
    // 116 is only read, by `prose_finding.rs`.
    117 => [Event::Summary(summary)] { summary: Box<Summary> }
    118 => [Event::Message(thread, Message::ReadBack(watch))] { thread: Id, watch: Watch }
    119 => [Event::Finding(finding)] { finding: Box<Finding<'a>> }
    120 => [Event::Pool(PoolEvent { thread, stack, change: PoolChange::Typed { pool, address, tensor } })] {
        thread: Id, stack: OptionalId, pool: Pool, address: u64, tensor: TensorType
    }
    121 => [Event::Message(thread, Message::Scanning(scan))] { thread: Id, scan: Scan }
    122 => [Event::Message(thread, Message::Digested(scan, digests))] { thread: Id, scan: u64, digests: Vec<Digest> }
    123 => [Event::Message(thread, Message::NotScanned(reason))] { thread: Id, reason: Unscanned }
    124 => [Event::Message(thread, Message::DigestsLost)] { thread: Id }
    125 => [Event::Message(thread, Message::HostFunctionWatched(function))] { thread: Id, function: u64 }
    126 => [Event::Message(thread, Message::HostFunctionBegins(data))] { thread: Id, data: u64 }
    130 => [Event::Operation(address, operation)] { address: Address, operation: Box<CompiledOperation<'a>> }
    131 => [Event::ArrayScan { thread, stack, kernel, scan }] {
        thread: Id, stack: OptionalId, kernel: OptionalId, scan: ArrayScan
    }
    140 => [Event::Message(thread, Message::Race(race))] { thread: Id, race: Box<Race<'a>> }
    141 => [Event::Message(thread, Message::RacesSought(coverage, count))] {
        thread: Id, coverage: RaceCoverage, count: u32
    }
    142 => [Event::Message(thread, Message::RacesLost)] { thread: Id }
    143 => [Event::Message(thread, Message::VolatileUnmarked)] { thread: Id }
    153 => [Event::Message(thread, Message::TestPhase(phase))] { thread: Id, phase: Box<TestPhase<'a>> }
    154 => [Event::Message(thread, Message::TestPhaseEnded { has_failed })] { thread: Id, has_failed: bool }
    155 => [Event::StartedByTests { process, runner }] { process: Id, runner: Id }

    157 => [Event::Message(thread, Message::CaptureRange(RangeChanges(changes)))] { thread: Id, changes: u32 }
    158 => [Event::Message(thread, Message::ChecksPaused)] { thread: Id }
    159 => [Event::Message(thread, Message::ChecksResumed)] { thread: Id }
    160 => [Event::SourceLine(address, text)] { address: Address, text: &'a str }
}

record_table! {
    Detail, write_detail, read_detail, DETAIL_TAGS;

    0 => [Detail::Parameters(kernel, bytes)] { kernel: Id, bytes: Bytes<'a> }
    1 => [Detail::List(index, words)] { index: u8, words: Numbers<'a, u64> }
    2 => [Detail::Context(context)] { context: u64 }
    3 => [Detail::HostWords(bits)] { bits: u64 }
    4 => [Detail::Uploaded(words, is_complete)] { words: Numbers<'a, [u64; 2]>, is_complete: bool }

    64 => [Detail::Text(index, text)] { index: u8, text: &'a str }
    65 => [Detail::Log(text)] { text: &'a str }
    66 => [Detail::Limits(limits)] { limits: Limits }
}

/// A call's details are records inside its exit record, so that an unknown one costs only itself.
#[derive(Serialize, Deserialize)]
struct DetailRecords(ByteBuf);

impl Stored<'_, Details> for DetailRecords {
    fn store(details: &Details, references: &mut References) -> Self {
        /// Enough for the parameters of most kernels.
        const USUAL_BYTES: usize = 512;
        let mut records = Vec::with_capacity(USUAL_BYTES * details.len());
        for detail in details {
            write_detail(detail, references, &mut records);
        }
        Self(records.into())
    }

    fn load(self, context: &mut LoadContext) -> Result<Details, DecodeError> {
        let (mut rest, mut buffer, mut details) = (&self.0[..], Vec::new(), Details::new());
        while !rest.is_empty() {
            let (tag, fields) = take_record(&mut rest)?;
            match read_detail(tag, fields, &mut buffer, context) {
                Ok(detail) => details.push(detail),
                Err(DecodeError::Unknown) => context.skipped.add(skipped(tag)),
                Err(error) => return Err(error),
            }
        }
        Ok(details)
    }
}
