//! The stored structs and enums that records are made of.
//!
//! Their order here is their order in the file. Add a variant only at the end of its enum, and a field only at the end
//! of a struct that is the last thing in its record.

use super::framing::DecodeError;
use super::ids::Reference;
use super::macros::{stored_enums, stored_structs};
use super::stored::{Id, LoadContext, OptionalId, References, Stored};
use crate::event;
use cutrace_wire::checks::CheckId;
use cutrace_wire::{kernel_check, message, pool, race, tensor, test_phase, values, watch};
use serde::{Deserialize, Serialize};
use std::ops::Range;

stored_structs! {
    struct Session<'a> for event::Session { cutrace_version: &'a str, start_unix_ns: u64, options: Vec<&'a str> }
    struct Process<'a> for event::Process {
        pid: u32,
        executable: &'a str,
        forked_from: OptionalId,
        inherited_driver: bool,
    }
    struct Thread<'a> for event::Thread { process: Id, tid: u32, name: &'a str }
    struct Module<'a> for event::Module { path: &'a str }
    struct Address for event::Address { module: OptionalId, offset: u64 }
    struct Symbol<'a> for event::Symbol { function: Option<&'a str>, file: Option<&'a str>, line: Option<u32> }
    struct Kernel<'a> for event::Kernel { name: &'a str, parameters: Vec<Parameter> }
    struct Parameter for event::Parameter { offset: u32, size: u32 }
    struct Slot for event::Slot { offset: u32, content: Content }
    struct Limits for event::Limits { threads: u64, dynamic_shared_bytes: u64, registers: u64 }
    struct Variable<'a> for event::Variable { file: u64, address: u64, size: u64, name: &'a str }
    struct CoreDump<'a> for event::CoreDump {
        path: &'a str,
        problem: Option<&'a str>,
        exception: Option<&'a str>,
        kernel: Option<&'a str>,
        block: Option<[u32; 3]>,
        threads: Option<[[u32; 3]; 2]>,
        source: Vec<Symbol<'a>>,
    }
    struct Device<'a> for message::Device {
        ordinal: u32,
        name: &'a str,
        capability: [u32; 2],
        driver_api: u32,
        driver: &'a str,
    }
    struct Timed for message::Timed { activity: Activity, correlation: u32, device: u32, stream: u32, time: Interval }
    struct Annotation<'a> for message::Annotation {
        tid: u32,
        time: u64,
        action: Action,
        domain: &'a str,
        text: &'a str,
    }
    struct TestPhase<'a> for test_phase::TestPhase {
        kind: PhaseKind,
        test: &'a str,
        fixture: &'a str,
        allowed: Vec<&'a str>,
    }
    struct Difference for message::Difference { first: Range<u64>, bytes: u64 }
    struct DeviceAssertion<'a> for message::DeviceAssertion {
        file: &'a str,
        line: u32,
        function: &'a str,
        block: [u32; 3],
        thread: [u32; 3],
        text: &'a str,
    }
    struct Block for pool::Block {
        pool: Pool,
        address: u64,
        size: u64,
        pool_size: u64,
        device: Option<u32>,
        stream: Option<u64>,
        heap: Option<HeapId>,
        may_be_private: bool,
    }
    struct SourceLine<'a> for kernel_check::SourceLine { file: &'a str, line: u32 }
    struct BadAccess<'a> for kernel_check::BadAccess {
        launch: u64,
        problem: Problem,
        kind: AccessKind,
        address: u64,
        size: u32,
        block: [u32; 3],
        thread: [u32; 3],
        kernel: &'a str,
        offset: u64,
        is_from_library: bool,
        code: u64,
        lines: Vec<SourceLine<'a>>,
    }
    #[serde(bound(deserialize = "'de: 'a"))]
    struct RaceAccess<'a> for race::RaceAccess {
        kind: RaceAccessKind,
        block: [u32; 3],
        thread: [u32; 3],
        offset: Option<u64>,
        is_volatile: Option<bool>,
        lines: Vec<SourceLine<'a>>,
    }
    struct Race<'a> for race::Race {
        launch: u64,
        is_in_shared: bool,
        address: u64,
        first: RaceAccess<'a>,
        second: RaceAccess<'a>,
        scope: RaceScope,
        is_by_several_lanes: bool,
        reader_covers_writer: bool,
        is_watched: bool,
        kernel: &'a str,
        is_from_library: bool,
        code: u64,
    }
    struct Refusal for pool::Refusal {
        pool: Pool,
        size: u64,
        device: Option<u32>,
        allocated: Option<u64>,
        reserved: Option<u64>,
    }
    struct TensorType for tensor::TensorType { element: ElementType, shape: Option<Shape> }
    struct Scan for values::Scan { number: u64, work: ScannedWork, is_captured: bool, operands: Vec<Operand> }
    struct Operand for values::Operand {
        address: u64,
        bytes: u64,
        element: Option<ElementType>,
        usage: Usage,
        is_scanned: bool,
    }
    struct Digest for values::Digest { hash: u64, nans: u64, infinities: u64, extremes: Option<Extremes> }
    struct Extremes for values::Extremes { least: f64, greatest: f64 }
}

stored_enums! {
    enum Pool for pool::Pool { PyTorch, CuPy, Nvtx, Xla, TensorFlow, Rmm }
    enum UnseenReason for pool::UnseenReason {
        UnrecognizedVersion, CustomAllocator, Unsupported, BadDescription, PartlySeen,
    }
    enum Content for event::Content { Pointer { to: Pointee, writable: bool }, Texture, Unknown }
    enum Pointee for event::Pointee { Plain, Untyped, Structured }
    enum Gap for event::Gap {
        ThreadsBeforeStart, PatchFailed, OutOfThunks, Overwritten, Refused, CudaBeforeStart,
        OutOfResources, ChildNotTraced, SettingsUnknown, PythonUnsupported, OutOfReach,
        StartedStatic, StartedPrivileged, StartedUnloadable, ForkedWithStrippedRuntime,
    }
    enum Ending for event::Ending { Exited(code: u32), Killed(signal: Signal), Replaced, Vanished, Untraced }
    enum Check for CheckId { Pinpoint, Core, Guard, Verify, Gpu, Kernels, HangDump, Values, Races }
    enum RaceCoverage for race::RaceCoverage { Modelled, Watched, Sampled, Unchecked(why: Coverage) }
    enum RaceAccessKind for race::RaceAccessKind { Read, Write, Atomic, Copy }
    enum RaceScope for race::RaceScope { Thread, Warp, Block, Grid }
    enum Coverage for kernel_check::LaunchCoverage {
        Checked, CheckedWithoutBulkCopies, NotChosen, PastSample, Communication, DuringCapture, NotPatched, NoMemory,
    }
    enum Problem for kernel_check::Problem {
        Stray, Unwritten, Unmapped, StrayShared, Misaligned, MisalignedShared, UnwrittenInTile, UnwrittenInResult,
        UnwrittenInProduct, StrayUnlessFilled,
    }
    enum AccessKind for kernel_check::AccessKind { Read, Write, Atomic, TensorMap }
    enum Watch for watch::Watch { Watched, TooSmall, HasGaps, BehindHostFunction, CutShort, TooMany, Refused }
    enum ElementType for tensor::ElementType {
        Float64, Float32, Float16, BFloat16, Float8E4M3, Float8E4M3Fnuz, Float8E5M2, Float8E5M2Fnuz, Float8E8M0,
        Complex128, Complex64, Complex32, Int64, Int32, Int16, Int8, UInt64, UInt32, UInt16, UInt8, Bool,
    }
    enum ScannedWork for values::ScannedWork { Launch, Upload, Download, Copy, Memset, Collective, Look }
    enum Usage for values::Usage { Read, Written, Updated, Unknown, Possible }
    enum Unscanned for values::Unscanned { NoOperands, BuiltGraph, Refused, UnknownTypes }
    enum Obstacle for message::UnguardedReason { Limit, Capture, Refused, Kind }
    enum Activity for message::Activity { Kernel(name: TimedKernelName), Copy(bytes: u64), Memset(bytes: u64) }
    enum Comparison for message::Comparison {
        Source { changed: bool },
        ReadBack { checksum: u64, bytes_known: u64, difference: Option<Difference> },
    }
    enum CallInfo for message::CallInfo {
        Mark(mark: u32),
        Guarded,
        Unguarded(obstacle: Obstacle),
        RefusedByGuard,
        Awaits(copy: u64),
        Correlation(number: u32),
        Member { rank: u32, size: u32 },
        InProgress,
        SplitPending(slot: u64),
    }
    enum PhaseKind for test_phase::PhaseKind { Outside, Collection, Setup, Call, Teardown }
    enum Action for message::Action {
        Mark,
        Push,
        Pop,
        Start(range: u64),
        End(range: u64),
        NameThread(tid: u32),
        NameStream(stream: u64),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Signal(u32);

impl Stored<'_, event::Signal> for Signal {
    fn store(signal: &event::Signal, _: &mut References) -> Self {
        Self(signal.0)
    }

    fn load(self, _: &mut LoadContext) -> Result<event::Signal, DecodeError> {
        Ok(event::Signal(self.0))
    }
}

#[derive(Serialize, Deserialize)]
pub struct HeapId(u64);

impl Stored<'_, pool::HeapId> for HeapId {
    fn store(heap: &pool::HeapId, _: &mut References) -> Self {
        Self(heap.0)
    }

    fn load(self, _: &mut LoadContext) -> Result<pool::HeapId, DecodeError> {
        Ok(pool::HeapId(self.0))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Shape(Vec<u32>);

impl Stored<'_, tensor::Shape> for Shape {
    fn store(shape: &tensor::Shape, _: &mut References) -> Self {
        Self(shape.lengths().into())
    }

    fn load(self, _: &mut LoadContext) -> Result<tensor::Shape, DecodeError> {
        tensor::Shape::new(self.0).ok_or(DecodeError::Malformed)
    }
}

/// A length takes fewer bytes than an end.
#[derive(Serialize, Deserialize)]
pub struct Interval {
    start: u64,
    length: u64,
}

impl Stored<'_, Range<u64>> for Interval {
    fn store(time: &Range<u64>, _: &mut References) -> Self {
        Self { start: time.start, length: time.end.wrapping_sub(time.start) }
    }

    fn load(self, _: &mut LoadContext) -> Result<Range<u64>, DecodeError> {
        Ok(self.start..self.start.wrapping_add(self.length))
    }
}

/// An address in a stack. Storing one makes the segment carry its symbols.
#[derive(Serialize, Deserialize)]
pub struct Frame(Address);

impl Stored<'_, event::Address> for Frame {
    fn store(address: &event::Address, references: &mut References) -> Self {
        references.push(Reference::Symbols(*address));
        Self(Address::store(address, references))
    }

    fn load(self, context: &mut LoadContext) -> Result<event::Address, DecodeError> {
        self.0.load(context)
    }
}

/// The number of a timed kernel's name. Storing one makes the segment carry that name.
#[derive(Serialize, Deserialize)]
pub struct TimedKernelName(u64);

impl Stored<'_, u64> for TimedKernelName {
    fn store(number: &u64, references: &mut References) -> Self {
        references.push(Reference::TimedKernelName(*number));
        Self(*number)
    }

    fn load(self, _: &mut LoadContext) -> Result<u64, DecodeError> {
        Ok(self.0)
    }
}
