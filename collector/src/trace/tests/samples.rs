//! An event of every kind, with every variant and detail. Neighbouring fields differ, so that a swap shows.

use super::helpers::Events;
use crate::event::finding::{Details, Note, NoteKind, Related, RelatedKind, Subject};
use crate::event::rundown::*;
use crate::event::*;
use crate::text::{Part, Phrase};
use cutrace_wire::api::{Api, Communication, Field, Kind, Memory};
use cutrace_wire::capture_range::RangeChanges;
use cutrace_wire::checks::CheckId;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, LaunchCoverage, Problem, SourceLine};
use cutrace_wire::message::*;
use cutrace_wire::pool::*;
use cutrace_wire::race::{Race, RaceAccess, RaceAccessKind, RaceCoverage, RaceScope};
use cutrace_wire::tensor::{ElementType, Shape, TensorType};
use cutrace_wire::test_phase::{PhaseKind, TestPhase};
use cutrace_wire::values::{
    ArrayScan, Digest, Extremes, Operand, Scan, ScanPlace, ScannedArray, ScannedWork, Unscanned, Usage,
};
use cutrace_wire::watch::Watch;

pub const PROCESS: ProcessId = ProcessId(1);
pub const THREAD: ThreadId = ThreadId(0);

/// What `golden/version-1.txt` holds, so nothing can be added to it.
pub fn version_1() -> Events {
    timed([definitions(), calls(), messages(), endings(), vec![Event::End]].concat())
}

/// What `golden/version-2.txt` holds. Add each new kind of record here.
pub fn version_2() -> Events {
    let newer = [
        Message::NewerFunctionObtained("cuObtained".into()),
        Message::NewerFunctionCalled("cuCalled".into()),
        Message::LibraryHandleDestroyed(0xb1a5),
    ];
    let newer = newer.map(|message| Event::Message(THREAD, message)).into();
    let gaps = [Gap::OutOfResources, Gap::ChildNotTraced, Gap::SettingsUnknown, Gap::PythonUnsupported];
    let gaps = gaps.map(|gap| Event::Gap(PROCESS, gap)).into();
    let mut events = timed(
        [
            definitions(),
            calls(),
            messages(),
            newer,
            endings(),
            gaps,
            pools(),
            kernel_checks(),
            long_jobs(),
            vec![Event::End],
        ]
        .concat(),
    );
    // These share the last one's time, so that adding to them changes the bytes of no other sample.
    let added = [Event::Message(THREAD, Message::CallLeft), Event::Gap(PROCESS, Gap::OutOfReach)];
    let escapes = [Gap::StartedStatic, Gap::StartedPrivileged, Gap::StartedUnloadable, Gap::ForkedWithStrippedRuntime];
    let watches = [Watch::Watched, Watch::TooSmall, Watch::HasGaps, Watch::BehindHostFunction, Watch::CutShort];
    let watches = watches.into_iter().chain([Watch::TooMany, Watch::Refused]);
    let added = added.into_iter().chain(escapes.map(|gap| Event::Gap(PROCESS, gap)));
    let added = added.chain(watches.map(|watch| Event::Message(THREAD, Message::ReadBack(watch))));
    let added = added.chain(late_nccl_work()).chain(tensors()).chain(test_phases());
    let added = added.chain(compiled_functions());
    let host_functions = [Message::HostFunctionWatched(0x7f10), Message::HostFunctionBegins(0x7f20)];
    let added = added.chain(host_functions.map(|message| Event::Message(THREAD, message)));
    let ranges = [Message::CaptureRange(RangeChanges(3)), Message::ChecksPaused, Message::ChecksResumed];
    let added = added.chain(ranges.map(|message| Event::Message(THREAD, message)));
    let added = added.chain([Event::SourceLine(Address { module: None, offset: 3 }, "y = x + 1".into())]);
    let added = added.chain(races());
    let last = events.len() - 1;
    let time = events[last].0;
    events.splice(last..last, added.map(|event| (time, event)));
    events
}

fn test_phases() -> Vec<Event> {
    let phase = |kind| TestPhase { kind, test: "t".into(), fixture: "f".into(), allowed: vec!["leak".into()] };
    let begun = PhaseKind::ALL.map(|kind| Message::TestPhase(Box::new(phase(kind))));
    let messages = begun.into_iter().chain([Message::TestPhaseEnded { has_failed: true }]);
    let descendant = Event::StartedByTests { process: PROCESS, runner: ProcessId(0) };
    messages.map(|message| Event::Message(THREAD, message)).chain([descendant]).collect()
}

fn late_nccl_work() -> Vec<Event> {
    let messages = [
        Message::Call(CallInfo::InProgress),
        Message::Call(CallInfo::SplitPending(0x7f00)),
        Message::CommunicatorReady(3),
        Message::SplitFinished { slot: 0x7f00, handle: 3, rank: 1, size: 2 },
    ];
    let mut all = Vec::from(messages.map(|message| Event::Message(THREAD, message)));
    all.push(Event::State(PROCESS, Box::new(State::UncomparedCollectives)));
    all
}

fn tensors() -> Vec<Event> {
    use ScannedWork::*;
    let operand = |element, usage| Operand { address: 0x7f00, bytes: 8, element, usage, is_scanned: true };
    let scan = |work, operands| Message::Scanning(Scan { number: 3, work, is_captured: false, operands });
    let usages = [Usage::Read, Usage::Written, Usage::Updated, Usage::Unknown, Usage::Possible];
    let digest = |extremes| Digest { hash: 1, nans: 2, infinities: 3, extremes };
    let mut messages = vec![
        scan(Launch, ElementType::ALL.iter().map(|element| operand(Some(*element), Usage::Read)).collect()),
        scan(Upload, usages.map(|usage| operand(None, usage)).into()),
        Message::Digested(3, vec![digest(None), digest(Some(Extremes { least: -1.5, greatest: 2.5 }))]),
        Message::DigestsLost,
        Message::Unavailable(CheckId::Values, "f".into(), 1),
    ];
    messages.extend([Download, Copy, Memset, Collective, Look].map(|work| scan(work, Vec::new())));
    messages.extend([Unscanned::NoOperands, Unscanned::BuiltGraph, Unscanned::Refused].map(Message::NotScanned));
    let tensor = TensorType { element: ElementType::Float16, shape: Shape::new([2, 300]) };
    let change = PoolChange::Typed { pool: Pool::CuPy, address: 0x7f00, tensor };
    let typed = Event::Pool(PoolEvent { thread: THREAD, stack: None, change });
    let saved = Event::State(PROCESS, Box::new(State::Tensor { pool: Pool::CuPy, address: 0x7f00, tensor }));
    messages.into_iter().map(|message| Event::Message(THREAD, message)).chain([typed, saved]).collect()
}

/// Time also runs backwards, as it does for symbols.
fn timed(events: Vec<Event>) -> Events {
    (0..).map(|at: u64| at * 1000 + at % 3 * 1500).zip(events).collect()
}

pub fn api(symbol: &str) -> &'static Api {
    Api::find(symbol.as_bytes()).unwrap()
}

/// Values go by name, so that the samples stay true as the table of calls grows.
pub fn values(fields: &[Field], named: &[(&str, u64)]) -> Vec<u64> {
    let mut values = vec![0; fields.len()];
    for (name, value) in named {
        values[position(fields, name)] = *value;
    }
    values
}

fn position(fields: &[Field], name: &str) -> usize {
    fields.iter().position(|field| field.name == name).unwrap_or_else(|| panic!("no field is called {name}"))
}

pub fn enter(symbol: &str, stack: Option<StackId>, named: &[(&str, u64)]) -> Event {
    let (api, depth) = (api(symbol), u8::from(stack.is_none()));
    let inputs = values(&api.fields[..api.inputs], named).into();
    Event::Enter(Enter { thread: THREAD, api: api.id, depth, stack, context: 0xc0, inputs })
}

pub fn exit(symbol: &str, status: u32, named: &[(&str, u64)], details: Vec<Detail>) -> Event {
    let api = api(symbol);
    let outputs = values(&api.fields[api.inputs..], named).into();
    Event::Exit(Exit { thread: THREAD, api: api.id, depth: 2, status, outputs, details: details.into() })
}

fn symbols() -> Vec<Symbol> {
    vec![Symbol { function: Some("main".into()), file: Some("a.cu".into()), line: Some(300) }, Symbol::default()]
}

fn definitions() -> Vec<Event> {
    let address = Address { module: Some(ModuleId(0)), offset: 0x1234 };
    let contents = [
        Content::Pointer { to: Pointee::Plain, writable: true },
        Content::Pointer { to: Pointee::Untyped, writable: false },
        Content::Pointer { to: Pointee::Structured, writable: false },
        Content::Texture,
        Content::Unknown,
    ];
    let slots = contents.into_iter().zip(0..).map(|(content, at)| Slot { offset: at * 8, content }).collect();
    let thread = Event::Thread(Thread { process: PROCESS, tid: 43, name: "worker".into() });
    vec![
        Event::Session(Session {
            cutrace_version: "0.1.0".into(),
            start_unix_ns: 1 << 60,
            options: vec!["guard".into()],
        }),
        Event::Host("node".into()),
        Event::Process(Process { pid: 41, executable: "/parent".into(), forked_from: None, inherited_driver: false }),
        Event::Process(Process {
            pid: 42,
            executable: "/é".into(),
            forked_from: Some(ProcessId(0)),
            inherited_driver: true,
        }),
        thread.clone(),
        thread,
        Event::Module(Module { path: "/app".into() }),
        Event::Stack(vec![address, Address { module: None, offset: u64::MAX }]),
        Event::Symbols(address, symbols()),
        Event::Kernel(Kernel { name: "_Z1k".into(), parameters: vec![Parameter { offset: 8, size: 40 }] }),
        Event::KernelTypes(KernelId(0), vec![Some(slots), None]),
        Event::Variable(PROCESS, Variable { file: 2, address: 3, size: 4, name: "table".into() }),
        Event::FileGone(PROCESS, 2),
    ]
}

fn calls() -> Vec<Event> {
    let (batch, lookup) = (api("cuMemcpyBatchAsync_v2"), api("cuModuleGetFunction"));
    let list = batch.lists.iter().position(|list| batch.fields[list.pointer].name == "srcs").unwrap();
    let elements = [0x1000, 0x2000].map(|address| values(batch.lists[list].element, &[("srcs", address)]));
    let launch_details = vec![
        // Too long for a length of one byte.
        Detail::Parameters(KernelId(0), Vec::from_iter(0..=130)[..].into()),
        Detail::Log("why".into()),
        Detail::Context(5),
        Detail::HostWords(6),
        Detail::Limits(Limits { threads: 7, dynamic_shared_bytes: 8, registers: 9 }),
    ];
    let copy_details = vec![Detail::List(list as u8, elements.concat()), Detail::Uploaded(vec![[8, 0x3000]], true)];
    vec![
        enter("cuMemsetD8_v2", Some(StackId(0)), &[("dst", 0x1000), ("size", 100)]),
        enter("cuMemsetD8_v2", Some(StackId(0)), &[("dst", 0x1000), ("size", 100)]),
        enter("cuMemAlloc_v2", None, &[("size", 100)]),
        exit("cuMemAlloc_v2", 0, &[("pointer", 0x7f00_0000_0000)], Vec::new()),
        exit(lookup.symbol, 500, &[], vec![Detail::Text(position(lookup.fields, "name") as u8, "kernel".into())]),
        exit(batch.symbol, 0, &[], copy_details),
        exit("cuLaunchKernel", 1, &[], launch_details),
    ]
}

fn messages() -> Vec<Event> {
    let difference = Some(Difference { first: 3..4, bytes: 5 });
    let mut all = vec![
        Message::Device(Device {
            ordinal: 1,
            name: "H100".into(),
            capability: [9, 0],
            driver_api: 13000,
            driver: "580".into(),
        }),
        Message::Runtime(12040),
        Message::LaunchesBlock,
        Message::ShadowFull,
        Message::CanaryChanged(0x1000, -4..104),
        Message::Compared(1, Comparison::Source { changed: true }),
        Message::Compared(2, Comparison::ReadBack { checksum: 6, bytes_known: 7, difference }),
        Message::Compared(3, Comparison::ReadBack { checksum: 6, bytes_known: 7, difference: None }),
        Message::Rank(3),
        Message::KernelName(7, "timed".into()),
        Message::ProfilerHeld,
    ];
    let checks = [CheckId::Pinpoint, CheckId::Core, CheckId::Guard, CheckId::Verify, CheckId::Gpu];
    all.extend(checks.map(|check| Message::Unavailable(check, "cuInit".into(), 801)));
    let infos =
        [CallInfo::Mark(1), CallInfo::Guarded, CallInfo::RefusedByGuard, CallInfo::Awaits(2), CallInfo::Correlation(3)];
    all.extend(infos.map(Message::Call));
    let obstacles = [UnguardedReason::Limit, UnguardedReason::Capture, UnguardedReason::Refused, UnguardedReason::Kind];
    all.extend(obstacles.map(CallInfo::Unguarded).map(Message::Call));
    for activity in [Activity::Kernel(7), Activity::Copy(8), Activity::Memset(9)] {
        all.push(Message::Timed(Timed { activity, correlation: 1, device: 2, stream: 3, time: 400..900 }));
    }
    let ranges = [Action::Mark, Action::Push, Action::Pop, Action::Start(1), Action::End(2)];
    for action in ranges.into_iter().chain([Action::NameThread(3), Action::NameStream(4)]) {
        all.push(Message::Annotation(Annotation { tid: 43, time: 50, action, domain: "d".into(), text: "t".into() }));
    }
    all.into_iter().map(|message| Event::Message(THREAD, message)).collect()
}

fn endings() -> Vec<Event> {
    let dump = CoreDump {
        path: "dump".into(),
        problem: Some("cut".into()),
        exception: Some("trap".into()),
        kernel: Some("_Z1k".into()),
        block: Some([1, 2, 3]),
        threads: Some([[4, 5, 6], [7, 8, 9]]),
        source: symbols(),
    };
    let mut all = vec![
        Event::Loss(PROCESS, 9),
        Event::Unreached(PROCESS, vec![200, 201]),
        Event::CoreDump(PROCESS, Box::new(dump)),
        Event::CoreDump(PROCESS, Box::default()),
        Event::Interrupt,
        Event::ThreadEnd(ThreadId(1)),
    ];
    let gaps = [
        Gap::ThreadsBeforeStart,
        Gap::PatchFailed,
        Gap::OutOfThunks,
        Gap::Overwritten,
        Gap::Refused,
        Gap::CudaBeforeStart,
    ];
    all.extend(gaps.map(|gap| Event::Gap(PROCESS, gap)));
    let endings = [Ending::Exited(3), Ending::Killed(Signal(11)), Ending::Replaced, Ending::Vanished, Ending::Untraced];
    all.extend(endings.map(|ending| Event::ProcessEnd(PROCESS, ending)));
    all
}

fn kernel_checks() -> Vec<Event> {
    let access = |problem, kind| BadAccess {
        launch: 1,
        problem,
        kind,
        address: 0x7f00,
        size: 4,
        block: [1, 2, 3],
        thread: [4, 5, 6],
        kernel: "poke".into(),
        offset: 0x70,
        is_from_library: true,
        code: 2,
        lines: vec![SourceLine { file: "k.cu".into(), line: 3 }],
    };
    let accesses = [
        access(Problem::Stray, AccessKind::Read),
        access(Problem::Unwritten, AccessKind::Atomic),
        access(Problem::Unmapped, AccessKind::Write),
        access(Problem::StrayShared, AccessKind::Read),
    ];
    let messages =
        [Message::Checking(1), Message::BadAccessesLost, Message::Unavailable(CheckId::Kernels, "f".into(), 1)]
            .into_iter()
            .chain(LaunchCoverage::ALL.map(|coverage| Message::KernelsLaunched(coverage, 2)))
            .chain(accesses.map(|access| Message::BadAccess(Box::new(access))));
    let early = Event::EarlyAccess { thread: THREAD, stack: Some(StackId(0)), copy: 7 };
    let stalled = Event::Stalled { process: PROCESS, call_time: 5, waited: 300, unreached: vec![2, 3] };
    messages.map(|message| Event::Message(THREAD, message)).chain([early, stalled]).collect()
}

fn races() -> impl Iterator<Item = Event> {
    use RaceAccessKind::{Atomic, Copy, Read, Write};
    let access = |kind, is_volatile| RaceAccess {
        kind,
        block: [1, 2, 3],
        thread: [4, 5, 6],
        offset: Some(0x70),
        is_volatile,
        lines: vec![SourceLine { file: "k.cu".into(), line: 3 }],
    };
    let race = |(first, second, scope)| Race {
        launch: 1,
        is_in_shared: true,
        address: 8,
        first: access(first, None),
        second: access(second, Some(false)),
        scope,
        is_by_several_lanes: true,
        reader_covers_writer: false,
        is_watched: true,
        kernel: "poke".into(),
        is_from_library: false,
        code: 2,
    };
    let races = [
        (Copy, Read, RaceScope::Thread),
        (Read, Write, RaceScope::Warp),
        (Write, Atomic, RaceScope::Block),
        (Write, Read, RaceScope::Grid),
    ];
    let unchecked = RaceCoverage::Unchecked(LaunchCoverage::PastSample);
    let coverages = [RaceCoverage::Modelled, RaceCoverage::Watched, RaceCoverage::Sampled, unchecked];
    let messages = races.map(|it| Message::Race(Box::new(race(it)))).into_iter();
    let messages = messages.chain(coverages.map(|coverage| Message::RacesSought(coverage, 2)));
    messages.chain([Message::RacesLost, Message::VolatileUnmarked]).map(|message| Event::Message(THREAD, message))
}

fn pools() -> Vec<Event> {
    let block = Block {
        pool: Pool::PyTorch,
        address: 0x7f00,
        size: 4,
        pool_size: 512,
        device: Some(1),
        stream: Some(0x50),
        heap: Some(HeapId(2)),
        may_be_private: true,
    };
    let refusal = Refusal { pool: Pool::CuPy, size: 9, device: Some(1), allocated: Some(2), reserved: Some(3) };
    let changes = [
        PoolChange::Allocated(block),
        PoolChange::Freed { pool: Pool::Nvtx, address: 0x7f00, heap: Some(HeapId(3)) },
        PoolChange::Refused(refusal),
        PoolChange::Resized { address: 0x7f00, size: 8 },
        PoolChange::HeapRegistered { heap: HeapId(1), address: 0x7000, size: 4096 },
        PoolChange::HeapReset { heap: HeapId(4) },
        PoolChange::HeapUnregistered { heap: HeapId(5) },
    ];
    let assertion = DeviceAssertion {
        file: "k.cu".into(),
        line: 16,
        function: "gather".into(),
        block: [1, 2, 3],
        thread: [4, 5, 6],
        text: "at < size".into(),
    };
    let messages = [
        Message::PoolUnseen(Pool::PyTorch, UnseenReason::UnrecognizedVersion),
        Message::PoolUnseen(Pool::TensorFlow, UnseenReason::CustomAllocator),
        Message::PoolUnseen(Pool::Xla, UnseenReason::Unsupported),
        Message::PoolUnseen(Pool::Nvtx, UnseenReason::BadDescription),
        Message::DeviceAssertion(assertion),
    ];
    let changes = changes.map(|change| Event::Pool(PoolEvent { thread: THREAD, stack: Some(StackId(0)), change }));
    let messages = messages.map(|message| Event::Message(THREAD, message));
    changes.into_iter().chain(messages).chain([Event::FailedAssertions(PROCESS, 32)]).collect()
}

fn long_jobs() -> Vec<Event> {
    let site = || SavedSite {
        symbol: "cuInit".into(),
        stack: Some(StackId(0)),
        thread: THREAD,
        time: 3,
        nvtx_range: Some("step".into()),
    };
    let object = || SavedObject {
        address: 0x7f00,
        size: 4,
        context: 5,
        dies_with_context: true,
        device: Some(6),
        flags: 7,
        requested: false,
        site: site(),
    };
    let member = Membership { communicator: 8, rank: 1, size: 2 };
    let operation =
        NcclOperation { kind: Communication::Reduce, count: 9, data_type: 7, reduction: Some(2), root: Some(1) };
    let Event::Pool(PoolEvent { change: PoolChange::Allocated(block), .. }) = pools()[0] else { panic!() };
    let states = [
        State::Context { context: 5, device: 6, is_primary: true },
        State::Handle { kind: Kind::ExternalSemaphore, object: object() },
        State::Memory { memory: Memory::Alias, object: object() },
        State::Block { block, site: site() },
        State::Communicator {
            handle: 3,
            member,
            collectives: 4,
            splits: 5,
            latest: Some(SavedCollective { operation, site: site() }),
        },
        State::Call { site: site(), depth: 1, context: 5, inputs: vec![Argument { name: "flags".into(), value: 2 }] },
        State::Ended(Ending::Exited(1)),
    ];
    let finding = |details| SavedFinding {
        id: 1,
        cause: Some(0),
        rule: "hang".into(),
        severity: "error".into(),
        site: site(),
        subject: Subject { kernel: Some("k".into()), object: Some(site()) },
        variant: 9,
        message: Phrase::kernel("k".into()) + "words" + Part::Mention("m".into()),
        label: "label".into(),
        related: [
            RelatedKind::Plain,
            RelatedKind::Repeat,
            RelatedKind::Cause,
            RelatedKind::Unlikely,
            RelatedKind::OtherRun(2),
        ]
        .map(|kind| Related { kind, label: "related".into(), site: site() })
        .into(),
        notes: [NoteKind::Plain, NoteKind::Unlikely, NoteKind::UnseenRanks]
            .map(|kind| Note::new(kind, "a").then("b", Some(site())))
            .into(),
        help: "help".into(),
        details,
        count: 7,
        processes: vec![PROCESS],
        ranks: vec![8],
    };
    let summary = SavedSummary {
        calls: 1,
        launches: 2,
        dropped: 3,
        findings: 4,
        leftovers: [5, 6, 7],
        guard: vec![GuardCount { obstacle: Some(UnguardedReason::Kind), allocations: 8, bytes: 9 }],
        kernels: vec![KernelCount { coverage: LaunchCoverage::NotChosen, launches: 10 }],
        interrupted: vec![InterruptedCall { site: site(), ending: Ending::Vanished }],
        notices: vec![SavedNotice { text: "notice".into(), makes_incomplete: true }],
        mismatched: vec![8],
    };
    let messages =
        [Message::Call(CallInfo::Member { rank: 1, size: 2 }), Message::Unavailable(CheckId::HangDump, "f".into(), 1)];
    let mut all =
        vec![Event::DumpRequested(PROCESS), Event::RundownBegins, Event::RundownCut, Event::Summary(Box::new(summary))];
    all.extend(messages.map(|message| Event::Message(THREAD, message)));
    all.extend(states.map(|state| Event::State(PROCESS, Box::new(state))));
    let hangs = [Rendezvous::Creation, Rendezvous::Collective(3), Rendezvous::Peer(0)]
        .map(|rendezvous| Details::Hang { meeting: Some(Meeting { member, rendezvous }), dump: None });
    let fault = Details::Fault { assertion: None, failed_threads: 2, dump: Some(Box::default()) };
    let details = hangs.into_iter().chain([fault, Details::Leak, Details::None]);
    all.extend(details.map(|details| Event::Finding(Box::new(finding(details)))));
    all
}

fn compiled_functions() -> Vec<Event> {
    let tensor = |element| Some(TensorType { element, shape: Shape::new([2, 3]) });
    let operation = CompiledOperation {
        operator: Some("jax::div".into()),
        function: "loss".into(),
        is_gradient: true,
        lines: symbols(),
        operands: Some(vec![tensor(ElementType::Int32), None]),
        results: vec![tensor(ElementType::BFloat16)],
        writes_nan: false,
        writes_infinity: true,
        decides: false,
    };
    let operand =
        Operand { address: 1, bytes: 24, element: Some(ElementType::Int32), usage: Usage::Read, is_scanned: true };
    let scans = [ScanPlace::Stream, ScanPlace::Node, ScanPlace::GraphStart].map(|place| {
        let arrays = vec![ScannedArray { operand, shape: Shape::new([2, 3]) }];
        let scan = ArrayScan { number: 7, work: ScannedWork::Copy, place, begins_call: true, arrays };
        Event::ArrayScan { thread: THREAD, stack: Some(StackId(0)), kernel: None, scan }
    });
    let mut all = vec![Event::Operation(Address { module: Some(ModuleId(0)), offset: 9 }, Box::new(operation))];
    all.extend(scans.into_iter().chain([Event::Message(THREAD, Message::NotScanned(Unscanned::UnknownTypes))]));
    all
}
